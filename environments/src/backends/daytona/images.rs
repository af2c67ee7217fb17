//! The registry images that Daytona has imported for toolyard. It keeps them, and bills them, until they are deleted.
//!
//! An image's name is made from its reference, so it is imported once for all tasks and machines. A tag can move, so
//! its name also holds the number of the week, and each week's import deletes the earlier ones that no sandbox uses.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::api::{Api, Pace, unavailable};
use crate::sandbox::cloud::digest;
use crate::sandbox::cloud::http::{Failure, Retry};
use crate::{Error, Progress};

const IMPORT_DEADLINE: Duration = Duration::from_secs(1_800);
const WEEK: Duration = Duration::from_secs(7 * 86_400);
/// How the deletion of an image is repeated while its last sandboxes are being deleted.
const TRANSITION: Retry = Retry {
    when: |failure| failure.code == "SANDBOX_TRANSITION_IN_PROGRESS",
    first_pause: Duration::from_millis(200),
    longest_pause: Duration::from_secs(5),
    budget: Duration::from_secs(30),
};

/// An image as Daytona describes it.
#[derive(Deserialize)]
pub(super) struct Image {
    id: String,
    name: Option<String>,
    status: String,
    error: Option<String>,
    #[serde(default)]
    source: Value,
}

impl Image {
    pub(super) fn name(&self) -> &str {
        self.name.as_deref().unwrap_or_default()
    }

    pub(super) fn reference(&self) -> &str {
        self.source["ref"].as_str().unwrap_or_default()
    }

    fn is_settled(&self) -> bool {
        matches!(self.status.as_str(), "ready" | "failed" | "error")
    }

    /// Whether the name is one that toolyard gives, as opposed to a user's that starts alike.
    fn is_ours(&self) -> bool {
        let Some(rest) = self.name().strip_prefix("toolyard-") else { return false };
        let (hash, week) = rest.split_once('-').unwrap_or((rest, "0"));
        hash.len() == 16 && hash.bytes().all(|digit| digit.is_ascii_hexdigit()) && week.parse::<u64>().is_ok()
    }
}

/// Returns what the names of all imports of a reference start with.
fn stem_of(reference: &str) -> String {
    format!("toolyard-{}", digest(&[reference]))
}

fn name_of(reference: &str, now: SystemTime) -> String {
    let is_pinned = reference.contains('@');
    if is_pinned {
        return stem_of(reference);
    }
    let week = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() / WEEK.as_secs();
    format!("{}-{week}", stem_of(reference))
}

impl Api {
    /// Returns the id of the registry image once Daytona has it. If this week's import fails, an earlier one will do.
    pub(super) async fn register_image(&self, reference: &str, progress: &Progress) -> Result<String, Error> {
        let failure = match self.current_import(reference, progress).await {
            Ok(id) => return Ok(id),
            Err(failure) => failure,
        };
        let stem = stem_of(reference);
        let mut earlier = self.our_images().await.unwrap_or_default();
        earlier.retain(|image| image.status == "ready" && image.name().starts_with(&stem));
        let Some(latest) = earlier.into_iter().max_by_key(|image| image.name.clone()) else { return Err(failure) };
        tracing::warn!("an earlier import of {reference} is used, since a new one failed: {failure}");
        Ok(latest.id)
    }

    /// Returns the id of this week's import, which is made if need be.
    async fn current_import(&self, reference: &str, progress: &Progress) -> Result<String, Error> {
        let name = name_of(reference, SystemTime::now());
        let (found, is_new) = match self.read::<Image>(&["images", &name]).await {
            Err(failure) if failure.status == Some(404) => (self.import(&name, reference).await, true),
            found => (found, false),
        };
        let mut image = found.map_err(unavailable("import the image"))?;
        let mut pace = Pace::new(IMPORT_DEADLINE);
        while !image.is_settled() {
            progress(&format!("Daytona is importing {reference}"));
            pace.wait("image", &image.status).await?;
            image = self.watch(&["images", &image.id]).await.map_err(unavailable("import the image"))?;
        }
        if image.status != "ready" {
            // The failed import would keep its name, and with it every later attempt would fail.
            _ = self.delete_image(&image).await;
            let cause = image.error.unwrap_or(image.status);
            let message = format!("Daytona could not import {reference}: {cause}. Check TERMINAL_DAYTONA_IMAGE.");
            return Err(Error::Unavailable(message));
        }
        if is_new {
            let stem = stem_of(reference);
            let is_earlier = |other: &Image| other.name().starts_with(&stem) && other.name() < name.as_str();
            if let Err(cause) = self.delete_unused_images(is_earlier).await {
                tracing::warn!("earlier imports of {reference} are left for `toolyard env prune`: {cause}");
            }
        }
        Ok(image.id)
    }

    async fn import(&self, name: &str, reference: &str) -> Result<Image, Failure> {
        let body = json!({"name": name, "source": {"type": "registry", "ref": reference}});
        match self.call(Method::POST, &["images"], |request| request.json(&body)).await {
            Err(failure) if failure.code == "IMAGE_NAME_TAKEN" => self.read(&["images", name]).await,
            imported => imported,
        }
    }

    /// Lists the images that toolyard has imported, from any machine. Unlike the search, this list does not lag.
    pub(super) async fn our_images(&self) -> Result<Vec<Image>, Error> {
        let mut images: Vec<Image> = self.pages(&["images"], None).await.map_err(unavailable("list images"))?;
        images.retain(Image::is_ours);
        Ok(images)
    }

    /// Deletes the chosen images of ours, and returns them. One that a sandbox uses or waits for is left.
    pub(super) async fn delete_unused_images(&self, is_chosen: impl Fn(&Image) -> bool) -> Result<Vec<Image>, Error> {
        let mut deleted = Vec::new();
        for image in self.our_images().await? {
            if !image.is_settled() || !is_chosen(&image) {
                continue;
            }
            match self.delete_image(&image).await {
                Ok(()) => deleted.push(image),
                // Another process has deleted it, or a sandbox uses it.
                Err(failure) if matches!(failure.status, Some(404 | 409)) => {}
                Err(failure) => return Err(unavailable("delete an image")(failure)),
            }
        }
        Ok(deleted)
    }

    async fn delete_image(&self, image: &Image) -> Result<(), Failure> {
        let path = ["images", &image.id];
        TRANSITION.run(|| self.call::<IgnoredAny>(Method::DELETE, &path, |request| request)).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tag_gets_a_new_name_each_week_and_a_digest_never() {
        let name_on = |reference, day: u64| name_of(reference, UNIX_EPOCH + Duration::from_secs(day * 86_400));
        assert_eq!(name_on("debian:13", 7), name_on("debian:13", 13));
        assert_ne!(name_on("debian:13", 13), name_on("debian:13", 14));
        assert_eq!(name_on("debian@sha256:0", 0), name_on("debian@sha256:0", 700));
    }
}
