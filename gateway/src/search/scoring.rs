//! Scores tools by their words: BM25, adjusted by how well the tool and the query cover each other, and by
//! whether the tool does what the query's verb asks.

use super::keyword::{KeywordIndex, Posting, ToolProfile};
use super::query::{Query, QueryTerm};

/// A term this long also matches the subjects that start with it: "promo" finds "promotion".
const MIN_PREFIX_BYTES: usize = 4;
const MAX_COMPLETIONS: usize = 8;
const COMPLETION_WEIGHT: f32 = 0.6;

/// A query that covers a tool's whole name or headline doubles its score. The gain shrinks past this many terms,
/// since a long query covers short names by chance.
const MAX_TERMS_FOR_FULL_GAIN: f32 = 3.0;
/// The part of a score that depends on how many of the query's subjects the tool holds.
const QUERY_COVERAGE_WEIGHT: f32 = 0.3;
/// What a tool's score is multiplied by when the query names its prefix, as in "list users in crm".
const NAMED_PREFIX_FACTOR: f32 = 1.5;
/// This many of a query's subjects are enough for a strong match, however many the query has.
const ENOUGH_SUBJECTS: usize = 3;

/// How each tool matches a query. Tools are numbered through the indexes, in order.
pub struct Matches {
    /// Zero means that nothing matches.
    pub scores: Vec<f32>,
    /// Whether the tool holds over half of the query's subjects, one of them in its name or headline. That depends
    /// on no other tool.
    pub is_strong: Vec<bool>,
}

impl Matches {
    /// Scores the tools of the indexes as if they were one index.
    pub fn of(query: &str, indexes: &[&KeywordIndex]) -> Matches {
        let query = Query::parse(query);
        let mut tallies = vec![Tally::default(); indexes.iter().map(|index| index.names().len()).sum()];
        for (number, term) in (1..=u16::MAX).zip(&query.terms) {
            for lookup in &lookups(term, indexes, tallies.len()) {
                let mut offset = 0;
                for index in indexes {
                    for posting in index.postings_of(lookup.stem) {
                        tallies[offset + posting.tool as usize].add(number, lookup, posting);
                    }
                    offset += index.names().len();
                }
            }
        }
        mark_named_prefixes(&query, indexes, &mut tallies);

        let subjects = query.terms.iter().filter(|term| !term.is_verb).count();
        let gain = (MAX_TERMS_FOR_FULL_GAIN / query.terms.len().max(1) as f32).min(1.0);
        let score = |(tally, profile): (&Tally, &ToolProfile)| {
            if tally.bm25 == 0.0 {
                return 0.0;
            }
            let query_coverage = f32::from(tally.subjects) / subjects.max(1) as f32;
            let prefix_factor = if tally.is_prefix_named { NAMED_PREFIX_FACTOR } else { 1.0 };
            tally.bm25
                * (1.0 + gain * tally.tool_coverage(profile))
                * (1.0 - QUERY_COVERAGE_WEIGHT * (1.0 - query_coverage))
                * prefix_factor
                * query.intent.agreement(profile.effect)
        };
        let profiles = indexes.iter().flat_map(|index| index.profiles());
        let needed = (subjects / 2 + 1).min(subjects).min(ENOUGH_SUBJECTS);
        let is_strong = |tally: &Tally| match needed {
            0 => tally.bm25 > 0.0,
            _ => tally.is_about_subject && usize::from(tally.subjects) >= needed,
        };
        Matches {
            scores: tallies.iter().zip(profiles).map(score).collect(),
            is_strong: tallies.iter().map(is_strong).collect(),
        }
    }

    pub fn discard(&mut self, tool: usize) {
        self.scores[tool] = 0.0;
        self.is_strong[tool] = false;
    }
}

fn mark_named_prefixes(query: &Query, indexes: &[&KeywordIndex], tallies: &mut [Tally]) {
    let mut offset = 0;
    for index in indexes {
        for subject in query.terms.iter().filter(|term| !term.is_verb) {
            for tool in index.with_prefix(&subject.stem) {
                tallies[offset + tool].is_prefix_named = true;
            }
        }
        offset += index.names().len();
    }
}

/// One stem to look up for a term of the query.
struct Lookup<'a> {
    stem: &'a str,
    /// What a posting's frequency is multiplied by.
    weight: f32,
    /// Whether a match shows that the tool holds one of the query's subjects. A completion does not: other tools,
    /// hidden ones too, decide which completions are tried, and `Matches::is_strong` must not depend on them.
    proves_subject: bool,
}

/// The stems that match `term` in some tool, with completions last.
fn lookups<'a>(term: &'a QueryTerm, indexes: &[&'a KeywordIndex], tool_count: usize) -> Vec<Lookup<'a>> {
    let mut stems = vec![(term.stem.as_str(), 1.0, !term.is_verb)];
    stems.extend(term.alternatives.iter().map(|(stem, weight)| (stem.as_str(), *weight, !term.is_verb)));
    if !term.is_verb && term.stem.len() >= MIN_PREFIX_BYTES {
        let completions =
            indexes.iter().flat_map(|index| index.completions(&term.stem).take(MAX_COMPLETIONS));
        stems.extend(completions.map(|stem| (stem, COMPLETION_WEIGHT, false)));
    }
    // The words for one verb are as common as all of them together. Any other stand-in is at most as rare as the term.
    let min_holders = if term.is_verb {
        stems.iter().map(|(stem, ..)| tools_with(stem, indexes)).sum()
    } else {
        tools_with(&term.stem, indexes)
    };
    let lookup = |(stem, weight, proves_subject): (&'a str, f32, bool)| {
        let holders = tools_with(stem, indexes);
        let weight = term.weight * weight * rarity(holders.max(min_holders), tool_count);
        (holders > 0).then_some(Lookup { stem, weight, proves_subject })
    };
    stems.into_iter().filter_map(lookup).collect()
}

fn tools_with(stem: &str, indexes: &[&KeywordIndex]) -> usize {
    indexes.iter().map(|index| index.holders(stem)).sum()
}

/// BM25's inverse document frequency. It is above zero.
fn rarity(holders: usize, tool_count: usize) -> f32 {
    let holders = holders.min(tool_count) as f32;
    ((tool_count as f32 - holders + 0.5) / (holders + 0.5)).ln_1p()
}

/// What one tool has matched so far. A term counts once, by its best lookup.
#[derive(Clone, Default)]
struct Tally {
    /// The sum over the terms.
    bm25: f32,
    /// How many of the query's subjects it holds.
    subjects: u8,
    /// How many terms are a subject of its name, and of its headline.
    in_name: u8,
    in_headline: u8,
    /// Whether one of the query's subjects is a subject of its name or headline.
    is_about_subject: bool,
    is_prefix_named: bool,
    last: TermTally,
}

/// What one term has given a tool.
#[derive(Clone, Default)]
struct TermTally {
    /// The term's place in the query, from 1.
    number: u16,
    bm25: f32,
    is_in_name: bool,
    is_in_headline: bool,
}

impl Tally {
    fn add(&mut self, term_number: u16, lookup: &Lookup, posting: &Posting) {
        if self.last.number != term_number {
            self.last = TermTally { number: term_number, ..TermTally::default() };
            self.subjects = self.subjects.saturating_add(lookup.proves_subject.into());
        }
        self.is_about_subject |=
            lookup.proves_subject && (posting.is_name_subject || posting.is_headline_subject);
        let bm25 = lookup.weight * posting.frequency();
        if bm25 > self.last.bm25 {
            self.bm25 += bm25 - self.last.bm25;
            self.last.bm25 = bm25;
        }
        if posting.is_name_subject && !self.last.is_in_name {
            self.last.is_in_name = true;
            self.in_name = self.in_name.saturating_add(1);
        }
        if posting.is_headline_subject && !self.last.is_in_headline {
            self.last.is_in_headline = true;
            self.in_headline = self.in_headline.saturating_add(1);
        }
    }

    /// The share of the name's subjects, or of the headline's if that is more, that the query has.
    fn tool_coverage(&self, profile: &ToolProfile) -> f32 {
        let share = |found: u8, all: u16| f32::from(found) / f32::from(all.max(1));
        share(self.in_name, profile.name_subjects)
            .max(share(self.in_headline, profile.headline_subjects))
            .min(1.0)
    }
}
