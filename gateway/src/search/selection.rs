//! Picks a search's results from the scored tools, out of those that the caller may see.

use std::cell::OnceCell;
use std::sync::Arc;

use super::keyword::KeywordIndex;
use super::ranking::{best_first, fuse};
use super::scoring::Matches;

pub struct SearchResults {
    /// The names of the tools, the best first.
    pub names: Vec<Arc<str>>,
    /// Whether embeddings took part in the ranking.
    pub by_meaning: bool,
    /// Whether no tool that the caller may see has the query as its name, or is a strong match (`Matches::is_strong`).
    /// It goes by words alone, so a match by meaning may be weak and still right.
    pub is_weak: bool,
}

/// The tools of one search, numbered through the catalog, then its patch, and then the caller's own.
pub struct Candidates<'a> {
    indexes: [&'a KeywordIndex; 3],
    /// The number of each index's first tool.
    starts: [usize; 3],
    allowed: &'a dyn Fn(&str) -> bool,
    /// What `allowed` has said of each tool but the caller's own, so that it is asked once at most.
    answers: Vec<OnceCell<bool>>,
}

impl<'a> Candidates<'a> {
    pub fn new(indexes: [&'a KeywordIndex; 3], allowed: &'a dyn Fn(&str) -> bool) -> Candidates<'a> {
        let starts = [0, indexes[0].names().len(), indexes[0].names().len() + indexes[1].names().len()];
        Candidates { indexes, starts, allowed, answers: vec![OnceCell::new(); starts[2]] }
    }

    /// `cosines` has one entry for each tool of the catalog, or is `None` to rank by words alone.
    pub fn select(
        &self,
        query: &str,
        limit: usize,
        matches: &Matches,
        cosines: Option<&[Option<f32>]>,
    ) -> SearchResults {
        let fused = cosines.map(|cosines| fuse(&matches.scores, cosines, |tool| self.is_visible(tool)));
        let scores = fused.as_ref().unwrap_or(&matches.scores);

        let named = self.indexes.iter().zip(self.starts);
        let named = named.flat_map(|(index, start)| index.with_name(query).map(move |tool| start + tool));
        let mut with_name: Vec<_> = named.collect();
        let is_exact = |tool: usize| **self.name(tool) == *query;
        with_name.sort_by(|&a, &b| is_exact(b).cmp(&is_exact(a)).then(scores[b].total_cmp(&scores[a])));

        let strong = (0..scores.len()).filter(|&tool| matches.is_strong[tool]);
        let is_weak = !with_name.iter().copied().chain(strong).any(|tool| self.is_visible(tool));

        let mut seen = foldhash::HashSet::default();
        let visible = with_name.into_iter().chain(best_first(scores)).filter(|&tool| self.is_visible(tool));
        let names = visible.map(|tool| self.name(tool)).filter(|name| seen.insert(*name));
        SearchResults { names: names.take(limit).cloned().collect(), by_meaning: fused.is_some(), is_weak }
    }

    fn name(&self, tool: usize) -> &'a Arc<str> {
        let index = self.starts.iter().rposition(|start| tool >= *start).unwrap_or(0);
        &self.indexes[index].names()[tool - self.starts[index]]
    }

    fn is_visible(&self, tool: usize) -> bool {
        self.answers.get(tool).is_none_or(|answer| *answer.get_or_init(|| (self.allowed)(self.name(tool))))
    }
}
