"""From a frame to bands of pixels: mend, restore, render, straighten, resize."""
