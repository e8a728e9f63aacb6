use anstyle::Style;

use super::Markdown;

const WRITTEN: &str = "## Größe *matters*\n\nUse **`a_b`** or [the guide](https://a.test/x), not 2*3*4,\n\
    __init__ or list[0]. It is *very\nlong*.\n\n- one\n  * two `*`\n\n10. ten\n\n---\n\n```sh\nls **/*.rs\n# done\n```\n\n\
    | Name | Size |\n|---|--:|\n| **名前** | 1 |\n| | 22 | extra |\n\n> &#27;[2J <b>**open";
const SHOWN: &str = "Größe matters\n\nUse a_b or the guide (https://a.test/x), not 2*3*4,\n\
    __init__ or list[0]. It is very\nlong.\n\n• one\n  • two *\n\n10. ten\n\n────────────────────────────────────────\n\n\
    ─── sh\nls **/*.rs\n# done\n───\n\nName │ Size\n─────┼─────\n名前 │    1\n     │   22 | extra |\n\n> &#27;[2J <b>**open";

fn streamed(text: &str, size: usize) -> Vec<(Style, char)> {
    let (mut markdown, characters) = (Markdown::default(), text.chars().collect::<Vec<_>>());
    let mut runs: Vec<_> = characters.chunks(size).flat_map(|piece| markdown.push(&String::from_iter(piece))).collect();
    runs.extend(markdown.finish());
    runs.iter().flat_map(|(style, text)| text.chars().map(|c| (*style, c))).collect()
}

fn plain(shown: &[(Style, char)]) -> String {
    shown.iter().map(|(_, c)| c).collect()
}

#[test]
fn a_text_looks_the_same_in_whatever_pieces_it_comes() {
    for written in [WRITTEN.to_owned(), WRITTEN.replace('\n', "\r\n")] {
        let whole = streamed(&written, usize::MAX);
        assert_eq!(plain(&whole), SHOWN);
        for size in 1..40 {
            let pieces = streamed(&written, size);
            assert_eq!(plain(&pieces), SHOWN, "in pieces of {size}");
            assert!(pieces == whole, "the styles differ in pieces of {size}");
        }
    }
}

#[test]
fn only_what_may_yet_become_a_marker_is_held_back() {
    for (written, shown) in [
        ("Half an ans", "Half an ans"),
        ("a * b, snake_case and [1] then", "a * b, snake_case and [1] then"),
        ("so **very mu", "so "),
        ("a *star\n\nNext", "a *star\n\nNext"),
        ("```\nlet a = *b", "───\nlet a = *b"),
    ] {
        assert_eq!(Markdown::default().push(written).into_iter().map(|run| run.1).collect::<String>(), shown);
    }
}

#[test]
fn no_jumble_of_markers_loses_or_repeats_a_word() {
    let pieces: Vec<_> = "é,é,é, , ,\n,\n,\n\n,\r\n,\t,*,**,_,`,```,~~~,# ,- ,1. ,> ,|,|-|\n,---,[,](,),!,\\,<,&,    "
        .split(',')
        .collect();
    let mut state = 1_u64;
    let mut below = |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % bound
    };
    for _ in 0..20_000 {
        let written: String = (0..below(24)).map(|_| pieces[below(pieces.len())]).collect();
        let shown = plain(&streamed(&written, 1 + below(30)));
        assert_eq!(shown.matches('é').count(), written.matches('é').count(), "{written:?} became {shown:?}");
    }
}
