//! The kinds of risk that the guard knows.

/// Defines [`Class`] from a table with a row for each class: its name, its key and its description.
macro_rules! classes {
    ($($class:ident $key:literal $description:literal,)*) => {
        /// A kind of risk. The classes sort from the gravest to the mildest.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) enum Class {
            $($class,)*
        }

        impl Class {
            #[cfg(test)]
            pub(super) const ALL: &[Self] = &[$(Self::$class,)*];

            /// The class's name in results, in `command_allowlist` and in the file of lasting approvals. It never changes.
            pub(super) fn key(self) -> &'static str {
                match self {
                    $(Self::$class => $key,)*
                }
            }

            /// What a command of this class does.
            pub(super) fn description(self) -> &'static str {
                match self {
                    $(Self::$class => $description,)*
                }
            }
        }
    };
}

classes! {
    DestroySystem "destroy_system" "deletes the root, a home or a system directory",
    DestroyDisk "destroy_disk" "overwrites or formats a disk",
    StopMachine "stop_machine" "stops the machine or all its processes",
    SudoPassword "sudo_password" "gives sudo a password although SUDO_PASSWORD is not set",
    SelfApproval "self_approval" "answers toolyard's questions in place of the user",
    RecursiveDelete "recursive_delete" "deletes recursively or in bulk outside the temporary directory",
    AbsoluteDelete "absolute_delete" "deletes by absolute path outside the working and temporary directories",
    GitDelete "git_delete" "deletes a .git folder, and with it a repository's history",
    Permissions "permissions" "loosens permissions or changes ownership widely",
    Privilege "privilege" "opens a root shell or changes accounts",
    RawCopy "raw_copy" "copies raw data or changes disks and partitions",
    SqlLoss "sql_loss" "drops or empties database tables",
    Services "services" "stops or restarts a service, or removes schedules or firewall rules",
    ForcedKill "forced_kill" "kills processes by name, by force or in bulk",
    Containers "containers" "stops or removes containers, volumes or cluster resources",
    CloudDelete "cloud_delete" "deletes cloud resources, buckets or a hosted repository",
    Toolyard "toolyard" "stops toolyard, removes its sandboxes or turns its approvals off",
    RemoteCode "remote_code" "runs downloaded or decoded code",
    SensitiveFile "sensitive_file" "alters a credential, start-up or system file",
    GitLoss "git_loss" "discards Git changes or history",
    RemoteDamage "remote_damage" "does on another machine what is always refused on this one",
    Unresolved "unresolved" "runs code that is only known once it runs",
    Unparsed "unparsed" "is not valid bash and may hold a risky command",
    TooComplex "too_complex" "is too large or too deeply nested to check",
}

impl Class {
    /// Whether a command of this class is refused even if a rule or a person would allow it.
    pub(super) fn is_always_refused(self) -> bool {
        matches!(
            self,
            Self::DestroySystem | Self::DestroyDisk | Self::StopMachine | Self::SudoPassword | Self::SelfApproval
        )
    }

    /// Whether a lasting answer can allow the whole class. An answer about a deletion covers only its paths.
    pub(super) fn can_be_granted(self) -> bool {
        !matches!(self, Self::RecursiveDelete | Self::AbsoluteDelete | Self::GitDelete)
    }

    /// Whether a command of this class can do no more harm than any other when it is confined.
    pub(super) fn is_prevented_by_confinement(self) -> bool {
        matches!(self, Self::Privilege | Self::Services | Self::ForcedKill | Self::Toolyard | Self::RemoteCode)
    }
}
