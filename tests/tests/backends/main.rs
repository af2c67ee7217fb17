//! Faults and lifecycles on real backends. `cargo xtask matrix` runs this under each fixture, which selects
//! the tests. Without a fixture, those that need one are reported as ignored.
#![cfg(test)]

mod apptainer;
mod docker;
mod every;
mod exact;
mod limits;
mod registry;
mod relay;
mod rig;
mod sharing;
mod ssh;
mod sudo;
mod transfers;

use std::time::Duration;

use libtest_mimic::{Arguments, Completion, Trial};

const ALL: &[&str] =
    &["local", "confined", "docker", "ssh", "apptainer", "kubernetes", "modal", "modal-managed", "daytona"];
const REMOTE: &[&str] = ALL.split_at(2).1;
const SANDBOXES: &[&str] = &["docker", "apptainer", "kubernetes", "modal", "modal-managed", "daytona"];
const CONTAINERS: &[&str] = &["docker", "apptainer"];
const HANG: Duration = Duration::from_secs(300);

macro_rules! trials {
    ($($backends:expr => [$($test:path),+ $(,)?]),+ $(,)?) => {
        [$($(trial($backends, stringify!($test), $test)),+),+].into_iter().flatten().collect()
    };
}

/// What a test returns: nothing, or whether the backend could take it.
trait Verdict {
    fn completion(self) -> Completion;
}

impl Verdict for () {
    fn completion(self) -> Completion {
        Completion::Completed
    }
}

impl Verdict for Completion {
    fn completion(self) -> Completion {
        self
    }
}

fn trial<F: Future<Output: Verdict> + 'static>(backends: &[&str], name: &str, test: fn() -> F) -> Option<Trial> {
    let applies = backends.contains(&rig::backend().as_str());
    let run = move || {
        if !applies {
            return Ok(Completion::ignored_with("it needs a fixture: run `cargo xtask matrix`"));
        }
        let executor = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(executor.block_on(async { tokio::time::timeout(HANG, test()).await })?.completion())
    };
    (applies || rig::fixture().is_none()).then(|| Trial::ignorable_test(name, run))
}

fn main() {
    let trials = trials![
        ALL => [
            every::a_timed_out_tree_is_gone_at_the_far_end,
            every::an_agents_survivors_end_with_it_and_no_others,
            every::bytes_cross_unchanged_in_both_directions,
            every::a_terminal_has_a_size_input_and_an_exit_code,
            every::many_commands_run_at_once,
            every::a_crowd_of_agents_is_served,
            every::state_survives_being_reclaimed,
            exact::each_way_of_ending_is_told_apart,
            exact::bytes_and_arguments_arrive_unaltered,
            exact::no_state_comes_in_or_goes_out,
            exact::a_timeout_or_a_cancellation_leaves_nothing_and_a_survivor_holds_nothing_up,
            transfers::a_folder_makes_the_round_trip,
            transfers::each_fault_of_a_path_has_its_kind,
            transfers::a_failed_upload_leaves_the_old_file_and_nothing_else,
            limits::a_limit_is_enforced_or_refused,
            limits::a_workspace_has_its_variables_until_its_time_is_up,
        ],
        REMOTE => [every::host_folders_appear, every::the_hosts_secrets_do_not],
        SANDBOXES => [every::a_workspace_keeps_its_files_until_it_is_closed],
        CONTAINERS => [
            sharing::a_throwaway_container_that_is_killed_between_calls_is_reported,
            sharing::a_killed_container_fails_one_call_and_comes_back,
            sharing::processes_share_one_sandbox_until_the_last_leaves,
            sharing::a_throwaway_sandbox_leaves_nothing,
            sharing::a_task_with_an_override_gets_its_own,
            sharing::prune_spares_what_is_held_or_not_ours,
        ],
        &["docker", "kubernetes"] => [limits::commands_and_files_act_as_any_user],
        &["docker"] => [
            exact::a_lost_sandbox_is_no_signal,
            sudo::the_images_sudo_gets_the_password_and_its_command_does_not,
            docker::the_container_is_confined,
            docker::a_command_that_fills_the_process_limit_can_still_be_ended,
            docker::running_out_of_memory_is_named_and_costs_no_files,
            docker::a_workspace_hears_what_a_stop_or_a_removal_has_cost_it,
            docker::each_agent_hears_once_that_a_persistent_container_has_lost_its_temporary_files,
            docker::reopening_with_a_mistyped_image_is_refused_and_keeps_the_workspace,
            docker::a_workspace_that_is_larger_than_the_engine_is_refused_and_keeps_the_old_one,
            docker::an_images_own_workspace_folder_is_kept_or_said_to_be_hidden,
            docker::a_command_that_has_become_another_user_is_ended_in_a_persistent_container,
            docker::jobs_never_take_the_last_room,
            docker::volumes_variables_network_and_user_follow_the_settings,
            docker::changed_settings_replace_a_container_once_it_is_free,
            docker::a_crashed_process_leaves_no_orphan,
            docker::a_missing_image_is_pulled_and_one_without_bash_is_named,
            docker::a_missing_network_is_not_blamed_on_the_image,
            docker::an_engine_that_is_down_is_named,
            docker::a_context_may_lead_to_an_engine_over_ssh,
        ],
        &["ssh"] => [
            ssh::a_cut_connection_fails_one_call_and_comes_back,
            ssh::a_kill_that_is_cut_off_is_made_again,
            ssh::a_silent_connection_is_given_up_and_an_idle_one_is_kept,
            ssh::a_new_host_key_is_recorded_and_a_changed_one_refused,
            ssh::an_alias_is_reached_through_its_jump_host,
            ssh::a_server_that_is_crowded_or_grants_one_session_will_do,
            ssh::any_key_of_the_agent_will_do,
            ssh::a_certificate_is_offered_from_its_file_or_from_the_agent,
            ssh::a_revoked_host_key_is_refused,
            ssh::host_keys_may_come_from_a_command_and_be_recorded_hashed,
            ssh::the_login_shell_may_be_another_and_print_a_banner,
        ],
        &["apptainer"] => [
            apptainer::the_overlay_has_one_instance_at_a_time,
            apptainer::the_older_program_name_works,
            apptainer::an_image_is_downloaded_once,
        ],
    ];
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
