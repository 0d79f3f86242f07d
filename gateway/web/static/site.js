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
