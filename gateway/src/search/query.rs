//! Reads a query: the terms to look up, what else may stand for each, and what the query asks for.

use super::intent::Intent;
use super::lexicon::{Verb, is_plain_verb, is_preposition, is_state_change, synonyms};
use super::words::{each_word, is_stop_word, stem};

/// What a synonym counts for, where the query's own word counts 1.
const SYNONYM_WEIGHT: f32 = 0.7;
/// What a word for "update" counts for, in place of a verb such as "rename".
const UPDATE_WEIGHT: f32 = 0.4;
/// What the words of a short query count for: "start" in "start stopped container from image", then "stopped", then "image".
const ACTION_WEIGHT: f32 = 1.3;
const ADJECTIVE_WEIGHT: f32 = 0.6;
const CONTEXT_WEIGHT: f32 = 0.8;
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
    /// How much its place in the query says that it matters.
    pub weight: f32,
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
        let is_short = content_words.len() <= MAX_SHORT_QUERY_WORDS;
        let intent = Intent::of(&words, verb, is_short);

        let mut terms = Vec::<QueryTerm>::new();
        for (position, &word) in words.iter().enumerate() {
            if is_stop_word(word) && !content_words.is_empty() {
                continue;
            }
            // In "add a new user", "new" only repeats the verb.
            if word == "new" && verb != Some(word) && intent == Intent::Change(Verb::Create) {
                continue;
            }
            // In "get user details", "details" only repeats the verb too.
            if word == "details" && is_short && content_words.len() > 1 + usize::from(verb.is_some()) {
                continue;
            }
            let mut term = QueryTerm::new(word, Some(word) == verb, intent);
            if is_short {
                term.weight = weight_at(&words, position, intent);
            }
            // "Log out" finds `logout`.
            let pairs =
                words[position.saturating_sub(1)..].windows(2).take(if position == 0 { 1 } else { 2 });
            for joined in pairs.map(|pair| stem(&pair.concat())) {
                term.alternatives
                    .extend(synonyms(&joined).iter().map(|other| (other.clone(), SYNONYM_WEIGHT)));
                term.alternatives.push((joined, 1.0));
            }
            if content_words.first() == Some(&word) && is_state_change(word) {
                term.alternatives.extend(Verb::Update.stems().map(|update| (update, UPDATE_WEIGHT)));
            }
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
        QueryTerm { stem, is_verb, weight: 1.0, alternatives }
    }
}

fn weight_at(words: &[&str], position: usize, intent: Intent) -> f32 {
    let word = words[position];
    let is_before_noun = words.get(position + 1).is_some_and(|next| !is_stop_word(next));
    match intent {
        Intent::OtherWrite | Intent::OtherAction if position == 0 => ACTION_WEIGHT,
        _ if position > 0 && is_before_noun && (word.ends_with("ed") || word == "running") => {
            ADJECTIVE_WEIGHT
        }
        _ if words[..position].iter().skip(2).any(|earlier| is_preposition(earlier)) => CONTEXT_WEIGHT,
        _ => 1.0,
    }
}

fn verb_of<'a>(content_words: &[&'a str]) -> Option<&'a str> {
    match content_words {
        [first, ..] if Verb::of_word(first).is_some() => Some(first),
        _ if content_words.len() > MAX_SHORT_QUERY_WORDS => None,
        _ => content_words.iter().copied().find(|word| is_plain_verb(word)),
    }
}
