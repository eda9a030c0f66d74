//! The inverted index of tools' words. Whatever does not depend on the query is worked out here.

use std::sync::Arc;

use foldhash::HashMap;

use super::intent::ToolEffect;
use super::lexicon::Verb;
use super::tool_text::ToolText;
use super::words::{acronyms, as_words, each_word, is_stop_word, stem};
use crate::manual::ToolDoc;

/// BM25's parameters, at their usual values: how fast a repeated term saturates, and how much length counts.
const K1: f32 = 1.2;
const B: f32 = 0.75;

/// What one word counts for. The headline's words count twice, since they are in the description too.
const NAME_WEIGHT: f32 = 3.0;
const TEXT_WEIGHT: f32 = 1.0;
const PARAMETER_WEIGHT: f32 = 0.4;
/// Parameters count as at most this many words for each word of the name and description, so that a large
/// schema doesn't drown them.
const MAX_PARAMETER_RATIO: f32 = 2.0;

/// A parameter that every tool shares, such as `apiVersion`, must not make "version" seem common.
const PARAMETER_HOLDER: f32 = 0.25;

/// An inverted index. A tool is known by its position in `names`.
#[derive(Default)]
pub struct KeywordIndex {
    names: Vec<Arc<str>>,
    profiles: Vec<ToolProfile>,
    /// Each stemmed word's position in `postings`.
    terms: HashMap<String, usize>,
    /// For each term, the tools that hold it.
    postings: Vec<Vec<Posting>>,
    /// For each term, how common it is. See `holders`.
    holders: Vec<u32>,
    /// The terms that are a subject of some tool, sorted.
    subjects: Vec<String>,
    /// The tools by name, where the key is the name split into words. A tool is there with and without its prefix.
    tools_by_name: HashMap<String, Vec<u32>>,
    /// The tools by the stem of their upstream's prefix.
    tools_by_prefix: HashMap<String, Vec<u32>>,
}

/// One term in one tool.
pub struct Posting {
    pub tool: u32,
    /// The saturated BM25 frequency, in parts of `u16::MAX`, which keeps a posting to eight bytes.
    frequency: u16,
    pub is_name_subject: bool,
    pub is_headline_subject: bool,
}

/// What scoring needs of a tool besides its postings. A subject is a term that says what the tool acts on: any
/// but a common verb, a stop word, a number or a single letter.
pub struct ToolProfile {
    pub effect: ToolEffect,
    pub name_subjects: u16,
    pub headline_subjects: u16,
}

impl Posting {
    /// From 0 to 1.
    pub fn frequency(&self) -> f32 {
        f32::from(self.frequency) / f32::from(u16::MAX)
    }
}

impl KeywordIndex {
    pub fn new(tools: &[ToolDoc]) -> KeywordIndex {
        let mut vocabulary = Vocabulary::default();
        let documents: Vec<_> = tools.iter().map(|tool| ToolTerms::of(tool, &mut vocabulary)).collect();
        let mean_length = documents.iter().map(ToolTerms::length).sum::<f32>() / documents.len() as f32;

        let mut postings: Vec<Vec<Posting>> = (0..vocabulary.terms.len()).map(|_| Vec::new()).collect();
        let mut holders = vec![0.0; postings.len()];
        let mut tools_by_name = HashMap::<String, Vec<u32>>::default();
        let mut tools_by_prefix = HashMap::<String, Vec<u32>>::default();
        for ((number, tool), document) in (0..).zip(tools).zip(&documents) {
            let half_saturation = K1 * (1.0 - B + B * document.length() / mean_length);
            for &(term, count) in &document.counts {
                let is_described = document.described.binary_search(&term).is_ok();
                holders[term as usize] += if is_described { 1.0 } else { PARAMETER_HOLDER };
                postings[term as usize].push(Posting {
                    tool: number,
                    frequency: (count / (count + half_saturation) * f32::from(u16::MAX)).ceil() as u16,
                    is_name_subject: document.name_subjects.binary_search(&term).is_ok(),
                    is_headline_subject: document.headline_subjects.binary_search(&term).is_ok(),
                });
            }
            let (prefix, unprefixed) = tool.name.split_once("__").unzip();
            if let Some(prefix) = prefix {
                tools_by_prefix.entry(stem(&prefix.to_lowercase())).or_default().push(number);
            }
            for spelling in unprefixed.into_iter().chain([&*tool.name]) {
                tools_by_name.entry(as_words(spelling)).or_default().push(number);
            }
        }
        for list in &mut postings {
            list.shrink_to_fit();
        }
        let is_subject = |term: usize| {
            postings[term].iter().any(|posting| posting.is_name_subject || posting.is_headline_subject)
        };
        let subjects = vocabulary.terms.iter().filter(|(_, term)| is_subject(**term));
        let mut subjects: Vec<_> = subjects.map(|(text, _)| text.clone()).collect();
        subjects.sort_unstable();
        KeywordIndex {
            names: tools.iter().map(|tool| tool.name.clone()).collect(),
            profiles: documents.iter().map(ToolTerms::profile).collect(),
            terms: vocabulary.terms,
            postings,
            holders: holders.into_iter().map(|count: f32| count.ceil() as u32).collect(),
            subjects,
            tools_by_name,
            tools_by_prefix,
        }
    }

    pub fn names(&self) -> &[Arc<str>] {
        &self.names
    }

    pub fn profiles(&self) -> &[ToolProfile] {
        &self.profiles
    }

    /// The tools whose name is the query, but for case, punctuation and prefix.
    pub fn with_name(&self, query: &str) -> impl Iterator<Item = usize> {
        self.tools_by_name.get(&as_words(query)).into_iter().flatten().map(|&tool| tool as usize)
    }

    /// The tools whose prefix has the stem `term`.
    pub fn with_prefix(&self, term: &str) -> impl Iterator<Item = usize> {
        self.tools_by_prefix.get(term).into_iter().flatten().map(|&tool| tool as usize)
    }

    pub fn postings_of(&self, term: &str) -> &[Posting] {
        self.terms.get(term).map_or(&[], |&term| &self.postings[term])
    }

    /// How many tools hold `term`, where one that has it only in a parameter counts for a part.
    pub fn holders(&self, term: &str) -> usize {
        self.terms.get(term).map_or(0, |&term| self.holders[term] as usize)
    }

    /// The subjects that start with `start` and are longer.
    pub fn completions<'a>(&'a self, start: &'a str) -> impl Iterator<Item = &'a str> {
        let first = self.subjects.partition_point(|subject| subject.as_str() <= start);
        self.subjects[first..]
            .iter()
            .map(String::as_str)
            .take_while(move |subject| subject.starts_with(start))
    }
}

/// One tool's terms while an index is built.
struct ToolTerms {
    /// Each term once, with its weighted count.
    counts: Vec<(u32, f32)>,
    /// The terms of the name and description. Sorted, as the subjects are.
    described: Vec<u32>,
    name_subjects: Vec<u32>,
    headline_subjects: Vec<u32>,
    effect: ToolEffect,
}

impl ToolTerms {
    fn of(tool: &ToolDoc, vocabulary: &mut Vocabulary) -> ToolTerms {
        let text = ToolText::of(tool);
        let mut name = Vec::new();
        each_word(text.name, |word| name.push(vocabulary.term(word)));
        let description = vocabulary.content_terms(&text.description);
        let parameters = vocabulary.content_terms(&text.parameters);
        let max_parameters = MAX_PARAMETER_RATIO * (name.len() + description.len()) as f32;
        let parameter_scale = (max_parameters / parameters.len().max(1) as f32).min(1.0);
        // A stem keeps the `s` of a word with no vowel, so an acronym's plural is a term of its own.
        let acronyms = acronyms(&text.headline).map(|acronym| format!("{acronym} {acronym}s "));

        let mut described = [name.as_slice(), &description].concat();
        described.sort_unstable();
        described.dedup();

        let mut counts = HashMap::<u32, f32>::default();
        for (terms, weight) in [
            (name, NAME_WEIGHT),
            (description, TEXT_WEIGHT),
            (vocabulary.content_terms(&text.headline), TEXT_WEIGHT),
            (vocabulary.content_terms(&acronyms.collect::<String>()), TEXT_WEIGHT),
            (vocabulary.content_terms(text.category), TEXT_WEIGHT),
            (parameters, PARAMETER_WEIGHT * parameter_scale),
        ] {
            for term in terms {
                *counts.entry(term).or_default() += weight;
            }
        }
        // Sorted, so that `length` rounds the same way in every process, and equal tools tie.
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_unstable_by(|a, b| a.1.total_cmp(&b.1));

        let name = as_words(text.own_name);
        let name: Vec<_> = name.split_whitespace().collect();
        let headline = as_words(&text.headline);
        let headline: Vec<_> = headline.split_whitespace().collect();
        ToolTerms {
            counts,
            described,
            name_subjects: vocabulary.subjects(&name),
            headline_subjects: vocabulary.subjects(&headline),
            effect: ToolEffect::of(&name, &headline, tool.read_only_hint()),
        }
    }

    fn length(&self) -> f32 {
        self.counts.iter().map(|(_, count)| count).sum()
    }

    fn profile(&self) -> ToolProfile {
        let count = |subjects: &[u32]| u16::try_from(subjects.len()).unwrap_or(u16::MAX);
        ToolProfile {
            effect: self.effect,
            name_subjects: count(&self.name_subjects),
            headline_subjects: count(&self.headline_subjects),
        }
    }
}

/// Numbers the terms while an index is built.
#[derive(Default)]
struct Vocabulary {
    terms: HashMap<String, usize>,
    /// Whether each term is a common verb.
    is_verb: Vec<bool>,
    /// Each word's term number, cached so that a word is stemmed only once.
    term_of_word: HashMap<String, u32>,
}

impl Vocabulary {
    /// The terms of `text`, without its stop words.
    fn content_terms(&mut self, text: &str) -> Vec<u32> {
        let mut terms = Vec::new();
        each_word(text, |word| {
            if !is_stop_word(word) {
                terms.push(self.term(word));
            }
        });
        terms
    }

    /// The distinct subjects among `words`, sorted.
    fn subjects(&mut self, words: &[&str]) -> Vec<u32> {
        let mut terms = Vec::new();
        for word in words.iter().filter(|word| word.len() > 1 && !word.starts_with(char::is_numeric)) {
            terms.extend(self.content_terms(word));
        }
        terms.retain(|&term| !self.is_verb[term as usize]);
        terms.sort_unstable();
        terms.dedup();
        terms
    }

    fn term(&mut self, word: &str) -> u32 {
        if let Some(&term) = self.term_of_word.get(word) {
            return term;
        }
        let term = *self.terms.entry(stem(word)).or_insert_with_key(|stem| {
            self.is_verb.push(Verb::of_stem(stem).is_some());
            self.is_verb.len() - 1
        }) as u32;
        self.term_of_word.insert(word.into(), term);
        term
    }
}
