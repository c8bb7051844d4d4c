"""Questions about two samples."""
