//! Prunes, and the limits that cause them.

pub mod clocks;

pub mod by_size;

pub mod by_arrival;

pub mod behind_base;
