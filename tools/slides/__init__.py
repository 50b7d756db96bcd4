"""Cut the chapters into slides for jupyterlab-slideshow, from measurements in real JupyterLab."""
