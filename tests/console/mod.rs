//! The console's pages for tools, approvals, calls, usage and upstreams, and the audit line and call log behind them.
//!
//! Signing in to the console, and its keys page, are in `login`. A test that takes a `Database` runs on both.

mod approval_doors;
mod approval_notices;
mod approval_rules;
mod audit_line;
mod call_log;
mod chromium;
pub mod kit;
mod pages;
mod person;
mod rights;
mod tool_form;
