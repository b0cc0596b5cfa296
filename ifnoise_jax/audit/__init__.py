"""The audit: users' files in, findings out. The library never imports it."""
