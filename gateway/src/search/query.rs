//! Reads a query: the terms to look up, what else may stand for each, and what the query asks for.

use super::intent::Intent;
use super::lexicon::{Verb, is_plain_verb, synonyms};
use super::words::{each_word, is_stop_word, stem};

/// What a synonym counts for, where the query's own word counts 1.
const SYNONYM_WEIGHT: f32 = 0.7;
/// A query of more content words is a sentence, in which a verb that is not first may belong to any clause.
const MAX_SHORT_QUERY_WORDS: usize = 7;

pub struct Query {
    /// One for each distinct stem.
    pub terms: Vec<QueryTerm>,
    pub intent: Intent,
}

pub struct QueryTerm {
    pub stem: String,
    /// Whether it is the query's verb. Every other term is a subject.
    pub is_verb: bool,
    /// Other stems that match it, each with its weight.
    pub alternatives: Vec<(String, f32)>,
}

impl Query {
    /// Stop words count only in a query that has nothing else, such as "who am I".
    pub fn parse(text: &str) -> Query {
        let mut owned_words = Vec::new();
        each_word(text, |word| owned_words.push(word.to_owned()));
        let words: Vec<_> = owned_words.iter().map(String::as_str).collect();
        let content_words: Vec<_> = words.iter().copied().filter(|word| !is_stop_word(word)).collect();
        let verb = verb_of(&content_words);
        let intent = Intent::of(&words, verb);

        let mut terms = Vec::<QueryTerm>::new();
        for (position, &word) in words.iter().enumerate() {
            if is_stop_word(word) && !content_words.is_empty() {
                continue;
            }
            // In "add a new user", "new" only repeats the verb.
            if word == "new" && verb != Some(word) && intent == Intent::Change(Verb::Create) {
                continue;
            }
            let mut term = QueryTerm::new(word, Some(word) == verb, intent);
            // "Log out" finds `logout`.
            let pairs =
                words[position.saturating_sub(1)..].windows(2).take(if position == 0 { 1 } else { 2 });
            term.alternatives.extend(pairs.map(|pair| (stem(&pair.concat()), 1.0)));
            if terms.iter().all(|earlier| earlier.stem != term.stem) {
                terms.push(term);
            }
        }
        Query { terms, intent }
    }
}

impl QueryTerm {
    fn new(word: &str, is_verb: bool, intent: Intent) -> QueryTerm {
        let stem = stem(word);
        let mut others = synonyms(&stem).to_vec();
        if is_verb && let Some(verb) = Verb::of_word(word) {
            others.extend(verb.stems().filter(|other| *other != stem));
            // "Show users" asks for a list.
            if verb == Verb::Get && intent != Intent::GetOne {
                others.extend(Verb::List.stems());
            }
        }
        let alternatives = others.into_iter().map(|other| (other, SYNONYM_WEIGHT)).collect();
        QueryTerm { stem, is_verb, alternatives }
    }
}

fn verb_of<'a>(content_words: &[&'a str]) -> Option<&'a str> {
    match content_words {
        [first, ..] if Verb::of_word(first).is_some() => Some(first),
        _ if content_words.len() > MAX_SHORT_QUERY_WORDS => None,
        _ => content_words.iter().copied().find(|word| is_plain_verb(word)),
    }
}
