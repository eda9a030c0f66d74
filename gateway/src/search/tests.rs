use serde_json::json;

use super::*;
use crate::manual::tests::{tool, with_schema};

fn words_of(text: &str) -> String {
    let mut words = Vec::new();
    words::each_word(text, |word| words.push(word.to_owned()));
    words.join(" ")
}

fn ranked<'a>(query: &str, tools: &'a [ToolDoc]) -> Vec<&'a str> {
    let scores = Matches::of(query, &[&KeywordIndex::new(tools)]).scores;
    ranking::best_first(&scores).map(|number| &*tools[number].name).collect()
}

/// Searches as a caller who can't see the tools whose names start with `hidden`.
fn found(query: &str, tools: &[ToolDoc]) -> SearchResults {
    let (index, empty) = (KeywordIndex::new(tools), KeywordIndex::default());
    let indexes = [&index, &empty, &empty];
    let allowed = |name: &str| !name.starts_with("hidden");
    Candidates::new(indexes, &allowed).select(query, 5, &Matches::of(query, &indexes), None)
}

fn hinted(name: &str, description: &str, is_read_only: bool) -> ToolDoc {
    let definition = json!({"description": description, "annotations": {"readOnlyHint": is_read_only}});
    ToolDoc { definition: definition.into(), ..tool(name, "") }
}

#[test]
fn names_split_on_case_digits_and_punctuation() {
    assert_eq!(words::as_words("api__parseHTTPReply2-listURLs"), "api parse http reply 2 list urls");
    assert_eq!(words_of("GitHub, Übersicht"), "git hub github übersicht");
}

#[test]
fn text_without_spaces_gives_pairs() {
    assert_eq!(words_of("查天气API メール"), "查 天 查天 气 天气 api メー ール");
}

#[test]
fn a_word_weighs_most_in_a_name_and_least_in_a_parameter() {
    let about = |text: &str| json!({"properties": {"of": {"description": text}}});
    let tools = [
        with_schema("fetch_one", "Reads things.", about("invoices")),
        with_schema("fetch_two", "Reads invoices.", about("things")),
        with_schema("fetch_invoice", "Reads things.", about("things")),
        with_schema("fetch_other", "Reads the things.", about("things")),
    ];
    assert_eq!(ranked("the invoicing", &tools), ["fetch_invoice", "fetch_two", "fetch_one"]);
}

#[test]
fn a_query_of_stop_words_alone_still_finds_a_name() {
    assert_eq!(ranked("who am I?", &[tool("other", "Who it is."), tool("who_am_i", "")]), ["who_am_i"]);
}

#[test]
fn two_indexes_share_one_measure_of_rarity() {
    let tools = [tool("a_x", "rare word"), tool("b_x", "common word"), tool("c_x", "common word")];
    let (first, second) = (KeywordIndex::new(&tools[..2]), KeywordIndex::new(&tools[2..]));
    assert_eq!(
        Matches::of("rare common", &[&first, &second]).scores,
        Matches::of("rare common", &[&KeywordIndex::new(&tools)]).scores
    );
}

#[test]
fn a_large_schema_does_not_bury_its_tool() {
    let schema = json!({"properties": {"options": {"description": "page size and order ".repeat(300)}}});
    let tools = [
        with_schema("invoices", "Every invoice.", schema),
        tool("ledger", "Totals for the year. One row is an invoice."),
    ];
    assert_eq!(ranked("invoice", &tools), ["invoices", "ledger"]);
}

#[test]
fn the_verb_and_the_number_choose_among_tools_for_one_thing() {
    let tools = ["createBook", "patchBook", "readBook", "listBook", "deleteBook"].map(|name| tool(name, ""));
    for (query, first) in [
        ("add a book", "createBook"),
        ("edit book", "patchBook"),
        ("remove books", "deleteBook"),
        ("library remove book", "deleteBook"),
        ("show book details", "readBook"),
        ("show a book for members", "readBook"),
        ("show books", "listBook"),
        ("which books are late", "listBook"),
        ("books", "listBook"),
    ] {
        assert_eq!(ranked(query, &tools)[0], first, "for {query}");
    }
}

#[test]
fn the_read_only_hint_speaks_for_a_tool_with_no_verb() {
    let tools = [hinted("door_a", "", false), hinted("door_b", "", true), hinted("door_c", "", false)];
    assert_eq!(ranked("check door", &tools), ["door_b", "door_a", "door_c"]);
    assert_eq!(ranked("lock door", &tools), ["door_a", "door_c", "door_b"]);
}

#[test]
fn a_search_that_is_not_marked_read_only_still_counts_as_a_read() {
    let tools = [hinted("create_run", "", false), hinted("read_runs_post", "Read runs", false)];
    assert_eq!(ranked("list runs", &tools)[0], "read_runs_post");
}

#[test]
fn a_name_that_the_query_covers_beats_one_that_says_more() {
    let tools =
        [tool("get_order_note", "Gets a note. An order has order notes."), tool("get_order", "Gets one.")];
    assert_eq!(ranked("fetch order", &tools)[0], "get_order");
}

#[test]
fn a_word_matches_synonyms_longer_words_joined_words_and_acronyms() {
    let tools = [
        tool("directory", ""),
        tool("promotion", ""),
        tool("logout", ""),
        tool("lines", "Reads a PurchaseDraftLine."),
    ];
    for (query, name) in
        [("folder", "directory"), ("promo", "promotion"), ("log out", "logout"), ("pdls", "lines")]
    {
        assert_eq!(ranked(query, &tools), [name], "for {query}");
    }
    assert_eq!(ranked("pro", &tools), [""; 0]);
}

#[test]
fn naming_an_upstream_favours_its_tools_even_if_it_has_most_of_them() {
    let mut tools = vec![tool("wiki__list_users", ""), tool("crm__list_active_users", "")];
    tools.extend((0..5).map(|number| tool(&format!("crm__other_{number}"), "")));
    assert_eq!(ranked("show users", &tools)[0], "wiki__list_users");
    assert_eq!(ranked("show users in crm", &tools)[0], "crm__list_active_users");
}

#[test]
fn html_is_not_indexed_but_a_placeholder_is() {
    let tools = [tool("one", r#"<p>Pushes <a href="/manual">to</a> <branch> if 1 < size</p>"#)];
    assert_eq!(ranked("href manual", &tools), [""; 0]);
    assert_eq!(ranked("branch", &tools), ["one"]);
    assert_eq!(ranked("size", &tools), ["one"]);
}

#[test]
fn odd_queries_and_empty_tools_give_finite_scores() {
    let tools = [tool("", ""), tool("__", "<"), tool("İİ__ǅ", "<p"), tool("get", &"get é ".repeat(9000))];
    let many_words: String = (0..400).map(|number| format!("{number} ")).collect();
    for query in ["", "?", "get", "the", "İ", "天", &many_words] {
        for count in 0..=tools.len() {
            let scores = Matches::of(query, &[&KeywordIndex::new(&tools[..count])]).scores;
            assert!(scores.iter().all(|score| score.is_finite()), "for {query}");
        }
    }
}

#[test]
fn results_are_weak_unless_a_tool_holds_most_of_the_subjects() {
    let tools = [tool("list_orders", "Lists a customer's orders. Not by post."), tool("who_am_i", "")];
    for query in ["show orders", "late customer orders", "list", "who am I"] {
        assert!(!found(query, &tools).is_weak, "for {query}");
    }
    for query in ["list planets", "customer birthday", "show post", "zebra", ""] {
        assert!(found(query, &tools).is_weak, "for {query}");
    }
}

#[test]
fn a_hidden_tool_does_not_change_whether_results_are_weak() {
    let mut tools = vec![tool("list_staff", ""), tool("payz_slip", ""), tool("paymentz", "")];
    let queries = ["staff salaries", "hidden_salaries", "list salaries", "paym", "staff"];
    let weakness = |tools: &[ToolDoc]| queries.map(|query| found(query, tools).is_weak);
    let before = weakness(&tools);
    tools.push(tool("hidden_salaries", "Lists staff salaries."));
    tools.extend(('a'..='m').map(|letter| tool(&format!("hidden_paymb{letter}"), "")));
    assert_eq!(weakness(&tools), before);
}

#[test]
fn fusion_favours_agreement_and_does_not_bury_a_tool_with_no_vector() {
    let order = |words: &[f32], cosines: &[_]| {
        Vec::from_iter(ranking::best_first(&ranking::fuse(words, cosines, |_| true)))
    };
    assert_eq!(order(&[3.0, 2.0, 0.0], &[Some(0.1), Some(0.9), Some(0.6)]), [1, 0, 2]);
    assert_eq!(order(&[1.0, 2.0, 3.0], &[Some(0.9), Some(0.1), None]), [2, 0, 1]);
    assert_eq!(order(&[0.0], &[Some(0.4)]), [0]);
    assert_eq!(order(&[0.0, 0.0], &[Some(0.0), Some(-0.2)]), [0; 0]);
}

#[test]
fn a_hidden_tool_does_not_set_the_scale_of_fusion() {
    let alone = ranking::fuse(&[2.0, 1.0], &[Some(0.3), Some(0.5)], |_| true);
    let cosines = [Some(0.3), Some(0.5), Some(0.99), Some(-0.5)];
    assert_eq!(ranking::fuse(&[2.0, 1.0, 9.0, 0.0], &cosines, |tool| tool < 2)[..2], alone);
}
