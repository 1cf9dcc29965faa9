//! `SPACK_AGENT_LOG`: what the debug log shows, and what it never does.
