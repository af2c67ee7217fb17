//! Makes an image fit to be shown to a model. A provider that rejects an image rejects every later request too,
//! because the image stays in the conversation.

#[cfg(feature = "images")]
mod decoded;
#[cfg(feature = "images")]
mod integrity;
mod picture;
#[cfg(not(feature = "images"))]
mod unchecked;

#[cfg(feature = "images")]
pub(crate) use decoded::prepare;
pub(crate) use picture::media_type;
#[cfg(not(feature = "images"))]
pub(crate) use unchecked::prepare;
