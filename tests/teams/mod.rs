//! Many teams on one gateway: delegated files, revocation past a broken include, and the commands that check them.

mod broken_files;
mod callers;
mod checking;
mod kit;
mod names;
mod narrowing;
mod neighbours;
mod restrictions;
mod revocation;
