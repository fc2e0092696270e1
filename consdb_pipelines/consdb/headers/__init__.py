"""Header-service files into exposure, ccdexposure and ccdexposure_camera."""
