//! The cloud backends against their stand-ins: lifecycles and faults that the matrix does not reach.
#![cfg(test)]

mod daytona;
mod every_service;
mod gateway;
mod modal;
mod stand_in;
