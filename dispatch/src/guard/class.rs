//! The kinds of risk that the guard knows.

macro_rules! classes {
    ($($class:ident $key:literal $description:literal,)*) => {
        /// A kind of risk. Those before `RecursiveDelete` are always refused.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) enum Class {
            $($class,)*
        }

        impl Class {
            #[cfg(test)]
            pub(super) const ALL: &[Self] = &[$(Self::$class,)*];

            /// Its name in results, in `command_allowlist` and in the file of lasting approvals. It never changes.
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
    RecursiveDelete "recursive_delete" "deletes recursively or in bulk outside the temporary directory",
    AbsoluteDelete "absolute_delete" "deletes by absolute path outside the working and temporary directories",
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
    pub(super) fn is_always_refused(self) -> bool {
        self < Self::RecursiveDelete
    }
}
