//! This machine's processes as `/proc` shows them at one moment. Nothing here sends a signal.
//!
//! The table is indexed, so that selecting a target costs in proportion to what is selected.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Read};

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::stamps::is_stamp;
use super::target::Target;

/// The bit that marks a kernel thread among the flags in `/proc/PID/stat`.
const KERNEL_THREAD: u64 = 0x0020_0000;
/// The most that is read of one file. The kernel allows a process 6 MiB of variables.
const MAX_FILE_BYTES: u64 = 8 << 20;

/// One living process.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct ProcessInfo {
    pub(super) pid: u32,
    parent: u32,
    pub(super) group: u32,
    session: u32,
    /// Tells the process from a later one that has the same id.
    start_time: u64,
}

#[derive(Default)]
pub(super) struct ProcessTable {
    by_pid: HashMap<u32, ProcessInfo>,
    children: HashMap<u32, Vec<u32>>,
    /// The processes in each group or session, by the id of its leader.
    followers: HashMap<u32, Vec<u32>>,
    markers: BTreeSet<(String, u32)>,
    stamps: BTreeSet<(String, u32)>,
}

impl ProcessTable {
    /// Whether `/proc` exists and numbers processes as this process does.
    pub(super) fn is_available() -> bool {
        fs::read_link("/proc/self").is_ok_and(|own| own.to_str() == Some(&std::process::id().to_string()))
    }

    /// Reads every process but this one, which blocks.
    pub(super) fn read() -> io::Result<Self> {
        let mut table = Self::default();
        let mut buffer = Vec::with_capacity(16 << 10);
        let own_pid = std::process::id();
        for entry in fs::read_dir("/proc")? {
            let pid = entry?.file_name().to_str().and_then(|name| name.parse().ok());
            // This process has marks itself if a job started it. It must not end itself, or its other scripts.
            if let Some(pid) = pid.filter(|pid| *pid != own_pid) {
                table.read_process(pid, &mut buffer)?;
            }
        }
        Ok(table)
    }

    /// Returns the target's processes. `earlier` are those that an earlier table gave: they still belong even if they
    /// have no mark and their parent has ended since.
    pub(super) fn select(&self, target: &Target, earlier: &[ProcessInfo]) -> Vec<ProcessInfo> {
        let mut seeds: Vec<u32> = Vec::new();
        for start in target.marker_starts() {
            seeds.extend(starting_with(&self.markers, start));
        }
        for start in target.stamp_starts() {
            seeds.extend(starting_with(&self.stamps, start));
        }
        for process in earlier {
            let now = self.by_pid.get(&process.pid);
            seeds.extend(now.filter(|now| now.start_time == process.start_time).map(|now| now.pid));
        }
        let marked = self.with_descendants(seeds.clone());
        let is_vouched_for = |root: &&u32| marked.iter().any(|process| process.group == **root);
        for root in target.roots().iter().chain(target.doubtful_roots().iter().filter(is_vouched_for)) {
            seeds.push(*root);
            seeds.extend(self.followers.get(root).into_iter().flatten());
        }
        self.with_descendants(seeds)
    }

    fn with_descendants(&self, mut unvisited: Vec<u32>) -> Vec<ProcessInfo> {
        let mut visited = HashSet::new();
        let mut found = Vec::new();
        while let Some(pid) = unvisited.pop() {
            if let Some(process) = self.by_pid.get(&pid)
                && visited.insert(pid)
            {
                found.push(*process);
                unvisited.extend(self.children.get(&pid).into_iter().flatten());
            }
        }
        found
    }

    fn read_process(&mut self, pid: u32, buffer: &mut Vec<u8>) -> io::Result<()> {
        let Some(process) = parse_stat(pid, read_file(pid, "stat", buffer)?) else { return Ok(()) };
        self.insert(process);
        // The marks of another user's process can be readable, but waiting for it to end would be in vain.
        if !may_signal(pid) {
            return Ok(());
        }
        if let Some(marker) = find_marker(read_file(pid, "environ", buffer)?) {
            self.markers.insert((marker, pid));
        }
        if let Some(stamp) = find_stamp(read_file(pid, "limits", buffer)?) {
            self.stamps.insert((stamp, pid));
        }
        Ok(())
    }

    fn insert(&mut self, process: ProcessInfo) {
        self.by_pid.insert(process.pid, process);
        self.children.entry(process.parent).or_default().push(process.pid);
        self.followers.entry(process.group).or_default().push(process.pid);
        self.followers.entry(process.session).or_default().push(process.pid);
    }
}

pub(super) fn to_pid(id: u32) -> Option<Pid> {
    Pid::from_raw(id.try_into().ok()?)
}

pub(super) fn may_signal(pid: u32) -> bool {
    to_pid(pid).is_some_and(|pid| test_kill_process(pid) != Err(Errno::PERM))
}

/// Lists the processes whose mark starts with this.
fn starting_with<'a>(marks: &'a BTreeSet<(String, u32)>, start: &'a str) -> impl Iterator<Item = u32> + 'a {
    marks.range((start.to_owned(), 0)..).take_while(move |(mark, _)| mark.starts_with(start)).map(|(_, pid)| *pid)
}

/// Reads one of a process's files. It reads as empty if the process has ended or is hidden. A lack of descriptors or
/// memory is an error, because taking that for "no such process" would report a kill that never happened.
fn read_file<'a>(pid: u32, name: &str, buffer: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
    buffer.clear();
    let read = File::open(format!("/proc/{pid}/{name}")).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(buffer));
    match read {
        Ok(_) => Ok(buffer),
        Err(cause) if matches!(Errno::from_io_error(&cause), Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM)) => {
            Err(cause)
        }
        Err(_) => Ok(&[]),
    }
}

/// Parses `/proc/PID/stat`. A zombie or a kernel thread gives `None`.
fn parse_stat(pid: u32, stat: &[u8]) -> Option<ProcessInfo> {
    // The program's name comes before the last parenthesis, and can hold anything.
    let after_name = std::str::from_utf8(&stat[memchr::memrchr(b')', stat)? + 1..]).ok()?;
    let fields: Vec<&str> = after_name.split_ascii_whitespace().take(20).collect();
    let [state, parent, group, session, _, _, flags, .., threads, _, start_time] = fields[..] else { return None };
    // A process whose first thread has ended shows as a zombie while its other threads run on.
    let has_ended = matches!(state, "Z" | "X") && matches!(threads, "0" | "1");
    if has_ended || flags.parse::<u64>().ok()? & KERNEL_THREAD != 0 {
        return None;
    }
    Some(ProcessInfo {
        pid,
        parent: parent.parse().ok()?,
        group: group.parse().ok()?,
        session: session.parse().ok()?,
        start_time: start_time.parse().ok()?,
    })
}

fn find_marker(environ: &[u8]) -> Option<String> {
    let marker = environ.split(|byte| *byte == 0).find_map(|variable| variable.strip_prefix(b"TOOLYARD_CALL="))?;
    Some(String::from_utf8_lossy(marker).into_owned())
}

fn find_stamp(limits: &[u8]) -> Option<String> {
    let (_, values) = std::str::from_utf8(limits).ok()?.split_once("Max file locks")?;
    values.split_ascii_whitespace().next().filter(|soft_limit| is_stamp(soft_limit)).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;
    use crate::reaper::tree::{Marks, Tree};

    fn process(pid: u32, parent: u32, group: u32, session: u32) -> ProcessInfo {
        ProcessInfo { pid, parent, group, session, start_time: 7 }
    }

    fn pids(selected: Vec<ProcessInfo>) -> Vec<u32> {
        BTreeSet::from_iter(selected.iter().map(|process| process.pid)).into_iter().collect()
    }

    /// The root 10 has a child, an orphan in its group and one in its session. 20 is marked and 30 is a stranger.
    fn table() -> ProcessTable {
        let mut table = ProcessTable::default();
        let rows = [(10, 2, 10, 10), (11, 10, 11, 11), (12, 1, 10, 10), (13, 1, 13, 10)];
        for (pid, parent, group, session) in
            rows.into_iter().chain([(20, 1, 20, 20), (21, 20, 21, 21), (30, 1, 30, 30)])
        {
            table.insert(process(pid, parent, group, session));
        }
        table.markers.extend([("ab.1.".to_owned(), 20), ("ab.10.".to_owned(), 30)]);
        table
    }

    fn tree(root_is_doubtful: bool) -> Target {
        let marks = Marks { marker: "ab.1.".into(), stamp: String::new() };
        Target::of_tree(&Tree { root: Some(10), root_is_doubtful, marks, ..Tree::default() })
    }

    #[test]
    fn a_tree_is_its_roots_group_and_session_its_marks_and_their_descendants() {
        assert_eq!(pids(table().select(&tree(false), &[])), [10, 11, 12, 13, 20, 21]);
        assert_eq!(table().select(&Target::default(), &[]), []);
    }

    #[test]
    fn a_doubtful_root_counts_only_with_a_marked_process_in_its_group() {
        let mut table = table();
        assert_eq!(pids(table.select(&tree(true), &[])), [20, 21]);
        table.markers.insert(("ab.1.".into(), 12));
        assert_eq!(pids(table.select(&tree(true), &[])), [10, 11, 12, 13, 20, 21]);
    }

    #[test]
    fn an_earlier_member_stays_one_unless_its_id_was_reused() {
        let reused = ProcessInfo { start_time: 6, ..process(30, 1, 30, 30) };
        assert_eq!(pids(table().select(&Target::default(), &[process(11, 10, 11, 11), reused])), [11]);
    }

    #[test]
    fn a_hostile_name_or_a_zombie_does_not_mislead_the_parser() {
        let stat =
            |state, threads| format!("9 (a) Z 1 1 1) {state} 2 3 4 0 -1 64 0 0 0 0 0 0 0 0 20 0 {threads} 0 7 99 5\n");
        assert_eq!(parse_stat(9, stat("S", 1).as_bytes()), Some(process(9, 2, 3, 4)));
        assert_eq!(parse_stat(9, stat("Z", 2).as_bytes()), Some(process(9, 2, 3, 4)));
        assert_eq!(parse_stat(9, stat("Z", 1).as_bytes()), None);
        assert_eq!(parse_stat(9, b""), None);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn each_mark_selects_exactly_the_real_process_that_has_it() {
        let marker = format!("{}.1.", crate::random_id());
        let stamp = crate::reaper::stamps::Stamps::new().for_script();
        let mut bash = Command::new("bash");
        bash.args(["-c", &format!("ulimit -Sx {stamp}; echo ready; read -r line")]).env("TOOLYARD_CALL", &marker);
        let mut bash = bash.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(bash.stdout.take().unwrap()).read_line(&mut String::new()).unwrap();

        let table = ProcessTable::read().unwrap();
        for marks in [Marks { marker, stamp: String::new() }, Marks { marker: String::new(), stamp }] {
            assert_eq!(pids(table.select(&Target::of_marks(&marks), &[])), [bash.id()]);
        }
        drop(bash.stdin.take());
        bash.wait().unwrap();
    }
}
