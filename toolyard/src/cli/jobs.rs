//! `toolyard jobs`.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use toolyard_environments::{JobSummary, OtherJobs};
use toolyard_registry::BoxError;

use super::output::{print, remark, table};
use super::visible::{visible, visible_json, visible_lines, visible_start};

const MAX_SHOWN_COMMAND_CHARS: usize = 100;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A job's id, or enough of its start to tell it from the others
    id: Option<String>,
    /// Print the job's output until it ends
    #[arg(long, short, requires = "id")]
    follow: bool,
    /// End the job with all its processes
    #[arg(long, visible_alias = "end", requires = "id", conflicts_with = "follow")]
    kill: bool,
    /// Print one JSON object a line
    #[arg(long, conflicts_with = "follow")]
    json: bool,
}

pub(super) async fn run(args: Args, home: &Path) -> Result<ExitCode, BoxError> {
    let others = OtherJobs::list(home).await?;
    for cause in &others.failures {
        remark(format!("the jobs of one toolyard are left out: {cause}"));
    }
    let jobs = match &args.id {
        None => others.jobs().cloned().collect(),
        Some(id) if args.follow => return follow(&others, &find(&others, id)?.id).await,
        Some(id) if args.kill => vec![others.kill(&find(&others, id)?.id).await?],
        Some(id) => vec![find(&others, id)?.clone()],
    };
    if args.json {
        for job in &jobs {
            print(&visible_json(job)?)?;
        }
    } else if jobs.is_empty() {
        print("No running toolyard has a job.")?;
    } else {
        let header = ["ID", "STATUS", "SECONDS", "AGENT", "WHERE", "COMMAND"].map(str::to_owned);
        let rows: Vec<[String; 6]> = [header].into_iter().chain(jobs.iter().map(row)).collect();
        print(&table(&rows))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The one job whose id starts with this text. The `proc_` that they all start with may be left out.
fn find<'a>(others: &'a OtherJobs, start: &str) -> Result<&'a JobSummary, BoxError> {
    let wanted = start.trim_start_matches("proc_");
    let is_meant = |job: &&JobSummary| !wanted.is_empty() && job.id.trim_start_matches("proc_").starts_with(wanted);
    match others.jobs().filter(is_meant).collect::<Vec<_>>()[..] {
        [job] => Ok(job),
        [] => Err(format!("no running toolyard has the job {}; `toolyard jobs` lists them", visible(start)).into()),
        _ => Err(format!("several jobs have an id that starts with {}; give more of it", visible(start)).into()),
    }
}

async fn follow(others: &OtherJobs, id: &str) -> Result<ExitCode, BoxError> {
    let show = |text: &str, lost_bytes: u64| {
        if lost_bytes > 0 {
            remark(format!("{lost_bytes} bytes of output were not kept"));
        }
        let mut stdout = io::stdout();
        stdout.write_all(visible_lines(text).as_bytes())?;
        stdout.flush()
    };
    match others.follow(id).await?.until_end(show).await {
        Ok(job) => remark(format!("the job has ended: {}", status_of(&job))),
        // The reader has left, as `head` does.
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => {}
        Err(cause) => return Err(cause.into()),
    }
    Ok(ExitCode::SUCCESS)
}

fn row(job: &JobSummary) -> [String; 6] {
    [
        visible(&job.id),
        status_of(job),
        job.seconds.to_string(),
        visible(&job.agent),
        visible(&job.place),
        visible_start(&job.command, MAX_SHOWN_COMMAND_CHARS),
    ]
}

fn status_of(job: &JobSummary) -> String {
    match job.exit_code {
        Some(code) => format!("exit {code}"),
        None => visible(&job.status),
    }
}
