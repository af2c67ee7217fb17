use toolyard_registry::CancellationToken;

use super::{convert, refresh_target};
use crate::extract::content::Content;

fn page(html: &str) -> Result<Content, String> {
    convert(html, &"https://example.com/a/b".parse().unwrap(), &CancellationToken::new())
}

#[test]
fn structure_is_kept_and_machinery_is_dropped() {
    let html = "<title>\n Fish &amp;\n chips</title><style>p{}</style><h1>Menu</h1><script>run()</script>\
        <p>See <a href=c>this</a>, <a href='javascript:go()'>that</a><img src='data:image/png;base64,AA'>.\
        <ul><li>one<li><b>two</b></ul><pre><code>if a:\n    b</code></pre>";
    let markdown = "# Menu\n\nSee [this](https://example.com/a/c), that.\n\n- one\n- **two**\n\n```\nif a:\n    b\n```";
    assert_eq!(page(html), Ok(Content { title: "Fish & chips".into(), ..Content::plain(markdown.into()) }));
}

#[test]
fn preformatted_text_is_fenced_unless_that_would_lose_links() {
    assert_eq!(page("<pre><span># a</span>\n  b &lt;c&gt;<br>d</pre>").unwrap().article, "```\n# a\n  b <c>\nd\n```");
    assert_eq!(page("<pre><a href=c>c</a>  1K</pre>").unwrap().article, "[c](https://example.com/a/c)  1K");
}

#[test]
fn raised_and_struck_text_keeps_its_meaning() {
    let html = "10<sup>3</sup> 2<sup>n+1</sup><sup></sup> <s>£20 </s>£15";
    assert_eq!(page(html).unwrap().article, "10^3 2^(n+1) ~~£20~~ £15");
}

#[test]
fn only_an_immediate_refresh_is_a_redirect() {
    for (html, target) in [
        (r#"<META HTTP-EQUIV="Refresh" CONTENT="0; URL='/A?b=1&amp;c=2'">"#, Some("/A?b=1&c=2")),
        ("<meta content='1,next?a=b' http-equiv=refresh>", Some("next?a=b")),
        ("<meta http-equiv=refresh content='900;url=/logout'>", None),
        ("<meta http-equiv=refresh content=0>", None),
        ("<noscript><meta http-equiv=refresh content='0;url=/no-js'></noscript>", None),
        ("<!-- <meta http-equiv=refresh content='0;url=/old'> -->", None),
    ] {
        assert_eq!(refresh_target(html).as_deref(), target, "{html}");
    }
}

#[test]
fn links_follow_the_base_tag_and_a_heading_stands_in_for_the_title() {
    let html = "<base href=/docs/><svg><title>icon</title></svg><h1><a href=x>Start</a></h1>";
    let markdown = "# [Start](https://example.com/docs/x)";
    assert_eq!(page(html), Ok(Content { title: "Start".into(), ..Content::plain(markdown.into()) }));
}

#[test]
fn a_table_keeps_every_cell_and_is_not_padded() {
    let html = "<table><caption>Sizes</caption><tr><th>name<th colspan=2>size<tr><th>a|b<td>1<br>2<td>long cell\
        <tfoot><tr><td>sum</table>";
    let markdown = "Sizes\n\n| name | size |  |\n|---|---|---|\n| a\\|b | 1 2 | long cell |\n| sum |";
    assert_eq!(page(html).unwrap().article, markdown);
}

#[test]
fn a_table_used_for_layout_is_read_as_paragraphs() {
    assert_eq!(page("<table><tr><td><h1>Top</h1><p>text<td>side</table>").unwrap().article, "# Top\n\ntext\n\nside");
}

#[test]
fn deep_nesting_keeps_its_text_up_to_the_limit() {
    for tag in ["<div>", "<blockquote>", "<ul><li>", "<table><tr><th>", "<span>"] {
        assert!(page(&format!("{}core", tag.repeat(300))).unwrap().article.contains("core"), "{tag}");
    }
    assert!(page(&"<span>".repeat(500_000)).unwrap_err().contains("deep"));
}

#[test]
fn a_small_page_that_multiplies_its_tags_is_refused() {
    let unclosed: String = (0..200).map(|n| format!("<b id={n}>")).collect();
    assert!(page(&format!("<p>{unclosed}{}", "<p>x".repeat(100_000))).unwrap_err().contains("elements"));
}

fn links(label: &str, count: usize) -> String {
    let items: String = (0..count).map(|n| format!("<li><a href=/{n}>{label} {n}</a>")).collect();
    format!("<ul>{items}</ul>")
}

fn prose(topic: &str) -> String {
    format!("<p>This is about {topic}, and it goes on, as articles do, for long enough to be worth reading.</p>")
        .repeat(4)
}

#[test]
fn menus_are_set_apart_however_the_page_marks_them() {
    let menu = links("Section", 40);
    let article = format!("<h1>Retries</h1>{}<pre>retries = 7</pre>", prose("retries"));
    let expected = page(&article).unwrap().article;
    for html in [
        format!("<nav>{menu}</nav>{article}"),
        format!("<div>{menu}</div>{article}"),
        format!("<div class=x>{menu}</div><div class=y>{article}</div><footer>Legal</footer>"),
        format!("<main><div><h3>Contents</h3>{menu}</div><div>{article}</div><div>{menu}</div></main>"),
        format!("<table><tr><td>{menu}<td>{article}</table>"),
        format!("<div role=navigation>{menu}</div><div>{}</div><article>{article}</article>", "Cookies ".repeat(400))
            .replace("<div>", "<div class=cookie-banner>"),
    ] {
        let content = page(&html).unwrap();
        assert_eq!(content.article, expected, "{html}");
        assert!(content.menus.contains("[Section 39](https://example.com/39)"), "{html}");
    }
}

#[test]
fn what_belongs_to_the_article_keeps_its_place() {
    let html = format!(
        "<div>Version 2 is out.</div><h1><a href=#top>Guide</a></h1><div><h2>Short</h2><p>Little to say.</div>\
         <div><h2>Long</h2>{}{}{}<h2>Files</h2>{}</div>",
        prose("first"),
        links("Between", 5),
        prose("second"),
        links("File", 5),
    );
    let content = page(&html).unwrap();
    let parts = ["Version 2", "Guide", "Little", "first", "Between 4", "second", "File 4"];
    let places = parts.map(|part| content.article.find(part).unwrap_or_else(|| panic!("no {part} in {content:?}")));
    assert!(places.is_sorted() && content.menus.is_empty(), "{content:?}");
}

#[test]
fn a_page_of_nothing_but_links_is_its_own_article() {
    let list = links("File", 30);
    for html in [format!("<nav>{list}</nav>"), format!("<h1>Index</h1>{list}")] {
        let content = page(&html).unwrap();
        assert!(content.article.contains("File 29") && content.menus.is_empty(), "{content:?}");
    }
}

#[test]
fn a_page_without_prose_still_comes_before_its_menu() {
    let html = format!("<div id=left>{}</div><div><h1>open</h1><p>Opens it.</p></div>", links("Function", 40));
    let content = page(&html).unwrap();
    assert_eq!(content.article, "# open\n\nOpens it.");
    assert!(content.menus.contains("Function 39"), "{content:?}");
}
