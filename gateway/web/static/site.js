// Copy buttons. Every page works without this.
for (const button of document.querySelectorAll("button[data-copy]")) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    const block = button.previousElementSibling;
    let copied = true;
    try {
      await navigator.clipboard.writeText(block.textContent);
    } catch {
      // The clipboard API is missing on plain HTTP.
      getSelection().selectAllChildren(block);
      copied = document.execCommand("copy");
    }
    button.textContent = copied ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}

// A notice of what was just done must not come back with the page.
const address = new URL(location);
if (address.searchParams.has("done")) {
  for (const name of ["done", "count", "to"]) address.searchParams.delete(name);
  history.replaceState(null, "", address);
}
addEventListener("pagehide", () => document.querySelector("main > [role=status]")?.remove());
