//! The debug log, which `SPACK_AGENT_LOG` switches on.
