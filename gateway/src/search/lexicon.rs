//! The English words that the ranking knows: the verbs of APIs, and common synonyms. None belongs to one product.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::words::stem;

/// What a common verb does.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Verb {
    List,
    Get,
    Search,
    Create,
    Update,
    Delete,
}

const VERBS: [(Verb, &str); 6] = [
    (Verb::List, "list enumerate browse"),
    (Verb::Get, "get read retrieve fetch show view describe inspect load display lookup see"),
    (Verb::Search, "search find query filter look"),
    (Verb::Create, "create add new make insert register post open"),
    (Verb::Update, "update edit patch modify change set replace alter put"),
    (Verb::Delete, "delete remove drop destroy erase"),
];

/// The verbs that are seldom nouns, and so count wherever they stand in a short query.
const PLAIN_VERBS: &str = "list get search create add update delete remove";

/// First words that ask for a read, besides `VERBS`.
const OTHER_READS: &str = "what which who why when where how is are does check count watch monitor tail";

/// First words that ask to change a thing's state. An API with no operation of that name does it by an update.
const STATE_CHANGES: &str = "activate adjust annotate archive assign bump close configure deactivate decrease \
    disable downgrade enable expand extend increase lock mark move pause raise reactivate reassign reduce rename \
    reopen reschedule resize restart resume retry rollback scale shrink suspend switch toggle transfer turn \
    unassign unlock unpause upgrade";

/// First words that ask for a write, besides `VERBS` and `STATE_CHANGES`.
const OTHER_WRITES: &str = "apply approve attach bind cancel clean clear copy deploy detach expire expose generate grant import \
    install invite issue kill launch merge mute publish purge push reject reset restore revoke save send start \
    stop submit subscribe take terminate trigger upload write";

/// Each line holds words that may stand for each other.
const SYNONYMS: &str = "\
    config configuration settings
    info information details
    stats statistics
    repo repository
    org organization
    db database
    env environment
    doc document
    msg message
    hook webhook
    directory folder dir
    image photo picture
    backup snapshot
    health healthy ping liveness
    count many
    login signin authenticate auth
    logout signout
    run execute exec trigger invoke
    start launch begin
    stop terminate kill halt
    cancel abort revoke expire delete
    pause suspend
    resume unpause
    restore recover
    mute silence snooze
    clean cleanup prune purge clear
    save write store
    insert upsert
    rename move
    attach connect
    detach disconnect
    check verify validate
    buy purchase order
    pay paid payment
    stock inventory
    subscribe subscription
    similar similarity nearest
    permission access privilege
    creds credential
    version build
    error failure";

impl Verb {
    /// The verb that `word` is, as written: "settings" and "posts" are not verbs.
    pub fn of_word(word: &str) -> Option<Verb> {
        VERBS.iter().find(|(_, words)| has_word(words, word)).map(|(verb, _)| *verb)
    }

    pub fn of_stem(term: &str) -> Option<Verb> {
        static BY_STEM: LazyLock<HashMap<String, Verb>> = LazyLock::new(|| {
            VERBS
                .iter()
                .flat_map(|&(verb, words)| words.split(' ').map(move |word| (stem(word), verb)))
                .collect()
        });
        BY_STEM.get(term).copied()
    }

    /// The stem of each word for this verb.
    pub fn stems(self) -> impl Iterator<Item = String> {
        VERBS.iter().filter(move |(verb, _)| *verb == self).flat_map(|(_, words)| words.split(' ').map(stem))
    }
}

pub fn is_plain_verb(word: &str) -> bool {
    has_word(PLAIN_VERBS, word)
}

pub fn is_other_read(word: &str) -> bool {
    has_word(OTHER_READS, word)
}

pub fn is_other_write(word: &str) -> bool {
    has_word(OTHER_WRITES, word)
}

pub fn is_preposition(word: &str) -> bool {
    has_word("across at by during for from in inside into on per to under with within", word)
}

pub fn is_state_change(word: &str) -> bool {
    has_word(STATE_CHANGES, word)
}

/// The stems that may stand for the stem `term`.
pub fn synonyms(term: &str) -> &'static [String] {
    static BY_STEM: LazyLock<HashMap<String, Vec<String>>> = LazyLock::new(|| {
        let mut by_stem = HashMap::<String, Vec<String>>::default();
        for line in SYNONYMS.lines() {
            let group: Vec<_> = line.split_whitespace().map(stem).collect();
            for term in &group {
                let others = group.iter().filter(|other| *other != term);
                by_stem.entry(term.clone()).or_default().extend(others.cloned());
            }
        }
        by_stem
    });
    BY_STEM.get(term).map_or(&[], Vec::as_slice)
}

/// A guess from the ending: "users" is plural, and "address", "status" and "analysis" are not.
pub fn is_plural(word: &str) -> bool {
    word.len() > 3 && word.ends_with('s') && !["ss", "us", "is"].iter().any(|ending| word.ends_with(ending))
}

fn has_word(words: &str, word: &str) -> bool {
    words.split(' ').any(|listed| listed == word)
}
