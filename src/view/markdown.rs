//! A description's Markdown as HTML that is safe to put in a page.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd, html};

/// The words of its first paragraph or heading.
pub fn opening(markdown: &str) -> String {
    let mut words = String::new();
    for event in Parser::new(markdown) {
        match event {
            Event::Text(text) | Event::Code(text) | Event::InlineHtml(text) => words += &text,
            Event::SoftBreak | Event::HardBreak => words += " ",
            Event::End(TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::Item) => break,
            _ => {}
        }
    }
    words
}

pub fn to_html(markdown: &str) -> String {
    let events = Parser::new_ext(
        markdown,
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH,
    )
    .map(|event| {
        match event {
            // "Try a <button> for the link" must not lose a word.
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            // A page loads nothing from another host, so an image becomes a link to it.
            Event::Start(Tag::Image {
                link_type,
                dest_url,
                title,
                id,
            }) => Event::Start(Tag::Link {
                link_type,
                dest_url,
                title,
                id,
            }),
            Event::End(TagEnd::Image) => Event::End(TagEnd::Link),
            other => other,
        }
    });
    let mut unsafe_html = String::new();
    html::push_html(&mut unsafe_html, events);
    ammonia::clean(&unsafe_html)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_stays_text_and_a_link_cannot_run_a_script() {
        assert_eq!(
            to_html("A **big** <button>"),
            "<p>A <strong>big</strong> &lt;button&gt;</p>\n"
        );
        assert!(!to_html("[go](javascript:alert(1))").contains("javascript"));
    }

    #[test]
    fn an_image_becomes_a_link() {
        let html = to_html("![mock-up](https://example.com/a.png)");
        assert!(
            html.contains(r#"<a href="https://example.com/a.png""#)
                && html.contains(">mock-up</a>"),
            "{html}"
        );
    }
}
