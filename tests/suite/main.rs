//! The tests of the public API, in one binary so that they link once.
