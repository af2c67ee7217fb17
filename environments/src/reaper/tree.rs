//! What is known about the processes of one script.

/// What a script's processes inherit, and are found by.
#[derive(Debug, Clone, Default)]
pub(crate) struct Marks {
    /// The value of `TOOLYARD_CALL`, or nothing if it is not known.
    pub(crate) marker: String,
    /// The script's [stamp](crate::reaper::stamps), or nothing if it has none of its own.
    pub(crate) stamp: String,
}

/// What becomes of a script if this process dies.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum AfterCrash {
    /// The watchdog ends it, with whatever it left running.
    #[default]
    Killed,
    /// The script is left to finish. Such a script ends by itself, and may be halfway through a write.
    Finishes,
    /// The script is a job, which runs on for the next toolyard to adopt.
    Adopted,
}

/// How to find the processes of one script, and how to tidy up after them.
#[derive(Debug, Clone, Default)]
pub(crate) struct Tree {
    /// The id of the script's own shell, once it is known.
    pub(crate) root: Option<u32>,
    /// Whether the sandbox may have been restarted since, so that `root` may be another process's id by now.
    pub(crate) root_is_doubtful: bool,
    pub(crate) marks: Marks,
    pub(crate) after_crash: AfterCrash,
    /// Bash to run after a kill, once the processes are gone.
    pub(crate) cleanup: String,
}
