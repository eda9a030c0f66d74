//! Puts scored tools in order, and merges the scores by words and by meaning.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// The share of a fused score that comes from words. The rest comes from meaning.
const WORDS_SHARE: f32 = 0.5;

/// The tools with a score above zero, best first, and ties in catalog order.
/// It sorts only as far as it is read.
pub fn best_first(scores: &[f32]) -> impl Iterator<Item = usize> + use<> {
    let scored = scores.iter().enumerate().filter(|(_, score)| **score > 0.0);
    // Positive floats order as their bits do.
    let mut heap: BinaryHeap<_> = scored.map(|(tool, score)| (score.to_bits(), Reverse(tool))).collect();
    std::iter::from_fn(move || heap.pop().map(|(_, Reverse(tool))| tool))
}

/// Merges the two scores, each scaled to run from 0 to 1 over the visible tools, so that it suits any model and a
/// hidden tool sets no scale. A tool with no vector has its words count for both, or it could never lead.
///
/// The scores of tools that are not visible mean nothing.
pub fn fuse(by_words: &[f32], cosines: &[Option<f32>], is_visible: impl Fn(usize) -> bool) -> Vec<f32> {
    let known_cosines = || cosines.iter().enumerate().filter_map(|(tool, cosine)| Some((tool, (*cosine)?)));
    let best_words = greatest(by_words.iter().copied().enumerate(), 0.0, &is_visible);
    let nearest = greatest(known_cosines(), 0.0, &is_visible);
    let farthest = -greatest(known_cosines().map(|(tool, cosine)| (tool, -cosine)), -nearest, &is_visible);
    // Tools that are all equally near, or one alone, still match if they are near at all.
    let floor = if farthest < nearest { farthest } else { 0.0 };

    let fused = |(tool, &words): (usize, &f32)| {
        let words = if best_words > 0.0 { words / best_words } else { 0.0 };
        let meaning = match cosines.get(tool).copied().flatten() {
            Some(cosine) if nearest > 0.0 => (cosine - floor) / (nearest - floor),
            Some(_) => 0.0,
            None => words,
        };
        WORDS_SHARE * words + (1.0 - WORDS_SHARE) * meaning
    };
    by_words.iter().enumerate().map(fused).collect()
}

/// The greatest value of a visible tool, or `at_least`. It asks only about a tool that would raise the answer.
fn greatest(
    values: impl Iterator<Item = (usize, f32)>,
    at_least: f32,
    is_visible: impl Fn(usize) -> bool,
) -> f32 {
    values.fold(at_least, |best, (tool, value)| if value > best && is_visible(tool) { value } else { best })
}
