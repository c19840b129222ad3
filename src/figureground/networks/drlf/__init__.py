"""DRLF (Wang et al., IEEE TIP 2021): salient object detection in RGB-D images."""
