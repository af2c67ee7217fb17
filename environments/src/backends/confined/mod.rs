//! The confined backend: this machine and the user's own toolchains, inside bubblewrap.
//!
//! One sandbox serves all of a provider's workspaces and lives until the shutdown. Nothing of toolyard's runs in it
//! but bash, so it works in any program that embeds the library.
//!
//! | part | job |
//! |---|---|
//! | `layout`, `hidden`, `variables` | Work out from the settings what is writable, hidden and withheld |
//! | `storage`, `caches` | The private temporary folder and caches |
//! | `bubblewrap`, `system_calls` | Start the sandbox, or say why this machine cannot |
//! | `spawner`, `init.sh` | A fresh bash for each script, started by the sandbox's process 1 |
//! | `namespaces` | Adds mounts and makes sockets in the running sandbox, from outside |
//! | `network` | The proxy and the published ports |
//! | `sentry`, `git` | Keep paths hidden or read-only while the host changes them, and keep code out of the person's Git |
//! | `janitor` | Removes what would be left behind, even after `kill -9` |
//! | `calls`, `explain` | Put questions and the names of rules into the calls that meet them |
//! | `sandbox`, `provider` | Put these together |

mod bubblewrap;
mod caches;
mod calls;
mod explain;
mod git;
mod hidden;
mod janitor;
mod layout;
mod namespaces;
mod network;
mod provider;
mod sandbox;
mod sentry;
mod spawner;
mod storage;
mod system_calls;
mod variables;

pub(crate) use self::provider::provider;
