//! Works out the numbers of Word's list items and headings, which the file does not store.
//!
//! A paragraph names a *list* (`num`) and a level, itself or through its style. The list points to a *definition*
//! (`abstractNum`), which has the formats of nine levels. Lists with the same definition share one count, unless a list
//! overrides where a level starts.

use std::collections::{HashMap, HashSet};

use super::numerals::numeral;
use super::xml::Element;

const LEVELS: usize = 9;
/// How many styles are followed through `basedOn`, which a damaged file can make a circle.
const MAX_STYLE_CHAIN: usize = 32;

/// The elements of one kind, by their id.
type Index<'a> = HashMap<String, &'a Element<'a>>;

pub(super) struct Numbering<'a> {
    styles: Index<'a>,
    lists: Index<'a>,
    definitions: Index<'a>,
    /// The last number given at each level, by the id of the definition. `None` means that the level starts afresh.
    counts: HashMap<String, [Option<usize>; LEVELS]>,
    /// The levels of lists that have had an item. A list's own starting number holds only for its first.
    begun: HashSet<(String, usize)>,
}

/// A list together with its definition.
#[derive(Clone, Copy)]
struct List<'a> {
    element: &'a Element<'a>,
    definition: &'a Element<'a>,
}

impl<'a> Numbering<'a> {
    /// Takes the roots of the numbering part and the styles part.
    pub(super) fn new(numbering: &'a Element<'a>, styles: &'a Element<'a>) -> Self {
        Self {
            styles: index(styles, "style", "styleId"),
            lists: index(numbering, "num", "numId"),
            definitions: index(numbering, "abstractNum", "abstractNumId"),
            counts: HashMap::new(),
            begun: HashSet::new(),
        }
    }

    /// Counts a paragraph, and returns its label, such as `2.1` or `(a)`, if it is in a list.
    pub(super) fn next_label(&mut self, paragraph: &Element) -> Option<String> {
        let sources = self.property_sources(paragraph);
        let list_id = sources.iter().find_map(|source| source.value_at(&["pPr", "numPr", "numId"]))?;
        let list = self.list(&list_id)?;
        let stated_level = sources.iter().find_map(|source| source.number_at(&["pPr", "numPr", "ilvl"]));
        let level = stated_level.or_else(|| list.level_of_style(paragraph)).unwrap_or(0).min(LEVELS - 1);

        let is_first_item = self.begun.insert((list_id, level));
        let restart = list.start_override(level).filter(|_| is_first_item);
        let counts = self.counts.entry(list.definition.attribute("abstractNumId")?).or_default();
        let following = counts[level].map(|last| last.saturating_add(1));
        counts[level] = Some(restart.or(following).unwrap_or_else(|| list.start(level)));
        for (other_level, count) in counts.iter_mut().enumerate() {
            if other_level < level {
                // An item 1.1 with no item 1 before it still uses up the 1.
                count.get_or_insert_with(|| list.start(other_level));
            } else if other_level > level && list.restarts_after(other_level, level) {
                *count = None;
            }
        }
        list.label(level, counts)
    }

    /// The paragraph, then its style, then the styles that this is based on. The first to set a property decides it.
    fn property_sources<'p>(&self, paragraph: &'p Element<'p>) -> Vec<&'p Element<'p>>
    where
        'a: 'p,
    {
        let style_named = |id: Option<String>| self.styles.get(&id?).copied();
        let own_style = style_named(paragraph.value_at(&["pPr", "pStyle"]));
        let styles = std::iter::successors(own_style, |style| style_named(style.value_at(&["basedOn"])));
        std::iter::once(paragraph).chain(styles.take(MAX_STYLE_CHAIN)).collect()
    }

    fn list(&self, id: &str) -> Option<List<'a>> {
        let definition_of = |list: &Element| self.definitions.get(&list.value_at(&["abstractNumId"])?).copied();
        let element = *self.lists.get(id)?;
        let definition = definition_of(element)?;
        // A definition may only name a list style, whose own list leads to the levels.
        let Some(style_id) = definition.value_at(&["numStyleLink"]) else { return Some(List { element, definition }) };
        let linked_id = self.styles.get(&style_id)?.value_at(&["pPr", "numPr", "numId"])?;
        Some(List { element, definition: definition_of(self.lists.get(&linked_id)?)? })
    }
}

impl<'a> List<'a> {
    /// The `lvl` element that formats a level: the list's own, or else the definition's.
    fn format(self, level: usize) -> Option<&'a Element<'a>> {
        let own = child_for_level(self.element, "lvlOverride", level).and_then(|changes| changes.child("lvl"));
        own.or_else(|| child_for_level(self.definition, "lvl", level))
    }

    fn start_override(self, level: usize) -> Option<usize> {
        child_for_level(self.element, "lvlOverride", level)?.number_at(&["startOverride"])
    }

    fn start(self, level: usize) -> usize {
        self.start_override(level).or_else(|| self.format(level)?.number_at(&["start"])).unwrap_or(0)
    }

    /// Whether `level` starts afresh after an item of `higher_level`. `lvlRestart` counts from 1, and 0 means never.
    fn restarts_after(self, level: usize, higher_level: usize) -> bool {
        let lowest_that_restarts = self.format(level).and_then(|format| format.number_at(&["lvlRestart"]));
        lowest_that_restarts.is_none_or(|lowest| higher_level < lowest)
    }

    /// The level that the definition ties to the paragraph's style, as it does for headings.
    fn level_of_style(self, paragraph: &Element) -> Option<usize> {
        let style = paragraph.value_at(&["pPr", "pStyle"])?;
        let tied_style = |level: usize| self.format(level)?.value_at(&["pStyle"]);
        (0..LEVELS).find(|level| tied_style(*level).as_ref() == Some(&style))
    }

    /// Fills the level's template, in which `%1` stands for the number at the first level.
    fn label(self, level: usize, counts: &[Option<usize>; LEVELS]) -> Option<String> {
        let format = self.format(level)?;
        // A bullet is usually a private character of a symbol font.
        if format.value_at(&["numFmt"]).as_deref() == Some("bullet") {
            return Some("-".to_owned());
        }
        let digits_only = format.child("isLgl").is_some();
        let mut label = format.value_at(&["lvlText"])?;
        for (shown_level, count) in counts.iter().enumerate().take(level + 1) {
            let stored = self.format(shown_level).and_then(|format| format.value_at(&["numFmt"]));
            let number_format = stored.as_deref().filter(|_| !digits_only).unwrap_or("decimal");
            label = label.replace(&format!("%{}", shown_level + 1), &numeral(count.unwrap_or(0), number_format));
        }
        Some(label).filter(|label| !label.trim().is_empty())
    }
}

fn index<'a>(root: &'a Element<'a>, name: &str, id_attribute: &str) -> Index<'a> {
    root.children_named(name).filter_map(|element| Some((element.attribute(id_attribute)?, element))).collect()
}

fn child_for_level<'a>(parent: &'a Element<'a>, name: &str, level: usize) -> Option<&'a Element<'a>> {
    parent.children_named(name).find(|child| child.attribute("ilvl").and_then(|text| text.parse().ok()) == Some(level))
}
