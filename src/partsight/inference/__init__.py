"""The inference pipeline that every interface calls."""
