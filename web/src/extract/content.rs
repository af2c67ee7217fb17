//! The text of a fetched page.

use toolyard_protocol::Secrets;

/// Stands between a page's article and its menus.
const MENUS_MARK: &str = "\n\n[The menus and other parts of the page follow.]\n\n";

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Content {
    pub(super) title: String,
    /// What the page is there to say. For anything but HTML this is all of the text.
    pub(super) article: String,
    /// The menus, sidebars and footers around the article.
    pub(super) menus: String,
}

impl Content {
    pub(super) fn plain(text: String) -> Self {
        Self { article: text, ..Self::default() }
    }

    pub(super) fn mask(&mut self, secrets: &Secrets) {
        for text in [&mut self.title, &mut self.article, &mut self.menus] {
            secrets.mask_text(text);
        }
    }

    /// The article and then the menus.
    pub(super) fn whole_text(&self) -> String {
        if self.menus.is_empty() {
            return self.article.clone();
        }
        [&self.article, MENUS_MARK, &self.menus].concat()
    }
}
