//! The side of `toolyard jobs`.

use std::io;
use std::path::Path;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::io::BufReader;
use tokio::net::UnixStream;
use tokio::time::timeout;

use super::socket::Sockets;
use super::wire::{JobSummary, Reply, Request, receive, send};

/// How long a toolyard has to list its jobs. One that is suspended never answers.
const LISTING_DEADLINE: Duration = Duration::from_secs(10);
/// How long a toolyard has to end a job, which may be on a slow or distant machine.
const KILL_DEADLINE: Duration = Duration::from_secs(120);

/// The jobs of the toolyards on this machine that use one home folder, as they were when they were listed.
pub struct OtherJobs {
    sockets: Sockets,
    /// Each job with the name of its owner's socket, oldest first.
    jobs: Vec<(JobSummary, String)>,
    /// Why some toolyards are missing from the list.
    pub failures: Vec<io::Error>,
}

/// The connection on which a toolyard tells of one job.
pub struct JobNews(BufReader<UnixStream>);

impl OtherJobs {
    /// Asks every running toolyard for its jobs.
    pub async fn list(home: &Path) -> io::Result<Self> {
        let sockets = Sockets::in_home(home);
        let names = sockets.names()?;
        let listings = join_all(names.iter().map(|name| timeout(LISTING_DEADLINE, jobs_of(&sockets, name)))).await;
        let mut all = Self { sockets, jobs: Vec::new(), failures: Vec::new() };
        for (name, listing) in names.into_iter().zip(listings) {
            match listing.unwrap_or_else(|_| Err(io::Error::other("it does not answer, and may be suspended"))) {
                Ok(jobs) => all.jobs.extend(jobs.into_iter().map(|job| (job, name.clone()))),
                Err(cause) => all.failures.push(cause),
            }
        }
        all.jobs.sort_by_key(|(job, _)| job.started_at);
        Ok(all)
    }

    /// The jobs, oldest first.
    pub fn jobs(&self) -> impl Iterator<Item = &JobSummary> {
        self.jobs.iter().map(|(job, _)| job)
    }

    /// Starts to follow a job, from the oldest output that its toolyard has kept.
    pub async fn follow(&self, id: &str) -> io::Result<JobNews> {
        self.ask_owner(id, Request::Follow(id.to_owned())).await
    }

    /// Ends a job with all its processes, and returns it as it is then.
    pub async fn kill(&self, id: &str) -> io::Result<JobSummary> {
        let news = self.ask_owner(id, Request::Kill(id.to_owned())).await?;
        timeout(KILL_DEADLINE, news.until_end(|_, _| Ok(()))).await?
    }

    async fn ask_owner(&self, id: &str, request: Request) -> io::Result<JobNews> {
        let (_, socket) = self.jobs.iter().find(|(job, _)| job.id == id).ok_or_else(owner_has_left)?;
        ask(&self.sockets, socket, request).await?.map(JobNews).ok_or_else(owner_has_left)
    }
}

impl JobNews {
    /// Gives `show` each piece of output, with the number of bytes that were lost before it. Returns the ended job.
    pub async fn until_end(mut self, mut show: impl FnMut(&str, u64) -> io::Result<()>) -> io::Result<JobSummary> {
        loop {
            match receive(&mut self.0).await?.ok_or_else(owner_has_left)? {
                Reply::Output { text, lost_bytes } => show(&text, lost_bytes)?,
                Reply::Job(job) => return Ok(job),
                Reply::Failed(cause) => return Err(io::Error::other(cause)),
            }
        }
    }
}

fn owner_has_left() -> io::Error {
    io::Error::other("the toolyard that had this job has ended, or has forgotten it")
}

/// Sends a request, and returns the connection. There is none if the socket's process has ended.
async fn ask(sockets: &Sockets, name: &str, request: Request) -> io::Result<Option<BufReader<UnixStream>>> {
    let Some(mut stream) = sockets.connect(name).await? else { return Ok(None) };
    send(&mut stream, &request).await?;
    Ok(Some(BufReader::new(stream)))
}

async fn jobs_of(sockets: &Sockets, name: &str) -> io::Result<Vec<JobSummary>> {
    let mut jobs = Vec::new();
    if let Some(mut connection) = ask(sockets, name, Request::List).await? {
        while let Some(Reply::Job(job)) = receive(&mut connection).await? {
            jobs.push(job);
        }
    }
    Ok(jobs)
}
