//! The cloud backends against their stand-ins: lifecycles and faults that the matrix does not reach.
//!
//! Each test is given a stand-in of its own. On a machine where those do not work, the tests are reported as ignored.
#![cfg(test)]

mod daytona;
mod every_service;
mod gateway;
mod modal;
mod stand_in;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use libtest_mimic::{Arguments, Completion, Failed, Trial};
use toolyard_tests::strict;

use crate::stand_in::{StandIn, assert_sdk_lifecycle, find_python};

static PYTHON: LazyLock<Result<PathBuf, String>> = LazyLock::new(find_python);

macro_rules! trials {
    ($($services:expr => [$($test:path),+ $(,)?]),+ $(,)?) => {
        [$($(on_each($services, stringify!($test), $test)),+),+].into_iter().flatten().collect()
    };
}

/// Makes a test that needs the stand-ins' Python. Without that it is ignored, or fails if tests are strict.
fn with_python(name: String, test: impl FnOnce(&Path) -> Result<(), Failed> + Send + 'static) -> Trial {
    Trial::ignorable_test(name, move || match &*PYTHON {
        Ok(python) => test(python).map(|()| Completion::Completed),
        Err(reason) if strict() => Err(format!("TOOLYARD_TEST_STRICT=1, and this test cannot run: {reason}").into()),
        Err(reason) => Ok(Completion::ignored_with(reason)),
    })
}

/// Makes one trial of a test for each of the services.
fn on_each<F: Future<Output = ()> + 'static>(
    services: &[&'static str],
    name: &str,
    test: fn(StandIn) -> F,
) -> Vec<Trial> {
    let on = |&service: &&'static str| {
        with_python(format!("{name}::{service}"), move |python| {
            let executor = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            executor.block_on(test(StandIn::start(python, service)));
            Ok(())
        })
    };
    services.iter().map(on).collect()
}

fn main() {
    let mut trials: Vec<Trial> = trials![
        &["daytona", "modal", "modal-managed"] => [
            every_service::files_survive_cleanup_and_resume,
            every_service::bytes_and_state_pass_through,
            every_service::a_held_sandbox_is_shared_and_spared_by_prune,
            every_service::synced_folders_arrive,
            every_service::settings_out_of_range_reach_no_service,
            every_service::a_crash_leaves_the_files_to_the_next_process,
            every_service::files_that_are_gone_are_reported_until_the_record_is_deleted,
            every_service::a_sandbox_that_ends_under_a_session_is_reported,
        ],
        &["daytona"] => [
            daytona::only_what_the_official_client_retries_is_retried_and_a_lost_create_makes_no_second_sandbox,
            daytona::an_expired_token_is_renewed_and_a_cut_log_resumes,
            daytona::a_command_whose_delivery_is_in_doubt_is_not_sent_again,
            daytona::the_lease_stops_an_abandoned_sandbox_although_its_command_runs,
            daytona::listing_pages_and_prune_takes_strays_but_not_another_homes_sandboxes,
            daytona::a_list_without_the_key_does_not_claim_that_there_is_nothing,
            daytona::images_are_listed_renewed_each_week_and_pruned_unless_they_are_the_users,
            daytona::settings_reserve_and_a_workspace_or_hard_limits_cap,
            daytona::bad_settings_are_named,
        ],
        &["modal"] => [
            modal::transient_faults_repeat_nothing,
            modal::a_failed_snapshot_keeps_the_sandbox_and_its_loss_is_reported,
            modal::a_sidecar_that_dies_is_replaced_and_the_sandbox_kept,
            modal::settings_reserve_and_a_workspace_or_hard_limits_cap,
            modal::a_snapshot_gets_longer_than_the_sdks_default_of_55_seconds,
            modal::bad_settings_are_named,
            modal::a_sandbox_found_near_its_time_limit_is_saved_and_replaced,
            modal::the_sdk_is_installed_on_first_use_and_needs_nothing_beyond_its_list,
        ],
        &["modal-managed"] => [
            gateway::transient_faults_repeat_nothing,
            gateway::a_token_renewed_in_the_file_is_picked_up_and_an_expired_one_is_named,
            gateway::a_session_that_outlasts_the_hour_keeps_its_files_and_state,
            gateway::a_failed_snapshot_keeps_the_sandbox_and_its_loss_is_reported,
        ],
    ];
    for service in ["daytona", "modal"] {
        trials.push(with_python(format!("{service}::the_official_sdk_accepts_the_stand_in"), move |python| {
            assert_sdk_lifecycle(python, &format!("test_{service}"));
            Ok(())
        }));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
