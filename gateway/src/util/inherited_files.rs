//! Closes the files that this process has from whatever started the gateway.

/// Closes all but the standard streams. It is for a child's first steps, while it has no files of its own.
pub fn close_all() -> std::io::Result<()> {
    let entries = std::fs::read_dir("/proc/self/fd")?.flatten();
    let descriptors: Vec<i32> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in descriptors.into_iter().filter(|descriptor| *descriptor > 2) {
        // One of them was the listing's own, which is closed by now.
        let _ = nix::unistd::close(descriptor);
    }
    Ok(())
}
