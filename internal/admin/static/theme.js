// Loaded before the first paint, so a chosen theme never flashes.
const theme = localStorage.getItem("onceward.theme");
if (theme) document.documentElement.dataset.theme = theme;
