//! A reply's Markdown as a tree of harmless elements, which the page builds without ever parsing markup.

use buffaly_core::entry::{Body, Entry};
use pulldown_cmark::{Event, Options, Parser, Tag};
use serde::Serialize;

const DEEPEST: usize = 32;
const LINK_SCHEMES: [&str; 3] = ["http://", "https://", "mailto:"];

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Node {
    Text(String),
    Element(Element),
}

#[derive(Default, Serialize)]
pub(crate) struct Element {
    /// With none, its children take its place.
    tag: &'static str,
    children: Vec<Node>,
    #[serde(skip_serializing_if = "Option::is_none")]
    href: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<u64>,
}

pub(crate) fn markdown_of(entry: &Entry) -> Option<Vec<Node>> {
    entry.text().filter(|_| matches!(entry.body, Body::Reply(_))).map(|text| tree(&text))
}

fn tree(text: &str) -> Vec<Node> {
    // `open` has the ancestors of `current`, and `flattened` counts the open elements that would be too deep.
    let (mut current, mut open, mut flattened) = (Element::default(), Vec::<Element>::new(), 0);
    let leaf = |tag, children| Node::Element(Element { tag, children, ..Element::default() });
    for event in Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
        match event {
            Event::Start(_) if open.len() + 1 >= DEEPEST => flattened += 1,
            Event::End(_) if flattened > 0 => flattened -= 1,
            Event::Start(tag) => {
                let element = element(&tag, &current);
                open.push(std::mem::replace(&mut current, element));
            }
            Event::End(_) => {
                let mut closed = std::mem::replace(&mut current, open.pop().unwrap_or_default());
                if closed.tag == "thead" {
                    closed.children = vec![leaf("tr", closed.children)];
                }
                match closed.tag {
                    "" => current.children.append(&mut closed.children),
                    _ => current.children.push(Node::Element(closed)),
                }
            }
            Event::Code(code) => current.children.push(leaf("code", vec![Node::Text(code.into_string())])),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                current.children.push(Node::Text(text.into_string()))
            }
            // Models end a line where they mean one to end.
            Event::SoftBreak | Event::HardBreak => current.children.push(leaf("br", Vec::new())),
            Event::Rule => current.children.push(leaf("hr", Vec::new())),
            _ => {}
        }
    }
    current.children
}

fn element(tag: &Tag<'_>, parent: &Element) -> Element {
    let named = |tag| Element { tag, ..Element::default() };
    match tag {
        Tag::Paragraph | Tag::HtmlBlock => named("p"),
        Tag::Heading { level, .. } => named(["h1", "h2", "h3", "h4", "h5", "h6"][*level as usize - 1]),
        Tag::BlockQuote(_) => named("blockquote"),
        Tag::CodeBlock(_) => named("pre"),
        Tag::List(None) => named("ul"),
        Tag::List(start) => Element { start: *start, ..named("ol") },
        Tag::Item => named("li"),
        Tag::Emphasis => named("em"),
        Tag::Strong => named("strong"),
        Tag::Strikethrough => named("del"),
        Tag::Table(_) => named("table"),
        Tag::TableHead => named("thead"),
        Tag::TableRow => named("tr"),
        Tag::TableCell => named(if parent.tag == "thead" { "th" } else { "td" }),
        // An image is only linked to, since loading it would send its address, and whatever a model put there, away.
        Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }
            if LINK_SCHEMES.iter().any(|scheme| dest_url.to_ascii_lowercase().starts_with(scheme)) =>
        {
            Element { href: Some(dest_url.to_string()), ..named("a") }
        }
        _ => named(""),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::tree;

    #[test]
    fn markup_and_unsafe_links_stay_text() {
        let nodes = json!(tree("<b>a</b> [b](javascript:alert(1)) ![c](https://example.com/c.png)"));
        let link = json!({"tag": "a", "children": ["c"], "href": "https://example.com/c.png"});
        assert_eq!(nodes, json!([{"tag": "p", "children": ["<b>", "a", "</b>", " ", "b", " ", link]}]));
    }

    #[test]
    fn deep_nesting_is_flattened_and_keeps_its_text() {
        let nodes = json!(tree(&format!("{} `deep`", ">".repeat(10_000)))).to_string();
        assert!(nodes.matches("\"tag\"").count() <= 32 && nodes.contains("deep"));
    }
}
