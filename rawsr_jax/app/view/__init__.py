"""`rawsr view`: a page in the browser, on which to try settings at 100% and export."""
