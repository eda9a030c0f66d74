//! End-to-end tests: each drives the built binary as a user would.

mod access;
mod apps;
mod children;
mod cli;
mod config;
mod conformance;
mod connections;
mod console;
mod core;
mod discovery;
mod docs;
mod examples;
mod formats;
mod install;
mod layout;
mod login;
mod openapi;
mod operations;
mod protocol;
mod reliability;
mod replicas;
mod rest;
mod scripts;
mod sdk;
mod support;
