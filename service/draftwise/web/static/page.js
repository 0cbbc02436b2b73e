// Progressive enhancement: the page works without this script.

const COPY_FEEDBACK_MS = 2000;

/** Let `button` load a local file into the textarea that `data-file-target` names. */
function enableFileButton(button) {
  const fileInput = Object.assign(document.createElement("input"), { type: "file" });
  const textarea = document.getElementById(button.dataset.fileTarget);
  const maxBytes = Number(button.dataset.maxBytes);
  button.hidden = false;
  button.addEventListener("click", () => fileInput.click());
  fileInput.addEventListener("change", () => {
    const [file] = fileInput.files;
    button.textContent = file.size > maxBytes ? `Over ${maxBytes / 1e6} MB` : "Open a file";
    // FileReader, unlike file.text(), honors a UTF-16 byte-order mark.
    const reader = new FileReader();
    reader.onload = () => {
      textarea.value = reader.result;
      textarea.dispatchEvent(new Event("input", { bubbles: true }));
    };
    if (file.size <= maxBytes) reader.readAsText(file);
    fileInput.value = "";
  });
}

/** Let `button` copy the text of the element that `data-copy-source` names. */
function enableCopyButton(button) {
  const source = document.getElementById(button.dataset.copySource);
  button.hidden = false;
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(source.textContent);
      button.textContent = "Copied";
    } catch {
      // The clipboard API needs a secure context: HTTPS or loopback.
      getSelection().selectAllChildren(source);
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), COPY_FEEDBACK_MS);
  });
}

document.querySelectorAll("[data-file-target]").forEach(enableFileButton);
document.querySelectorAll("[data-copy-source]").forEach(enableCopyButton);
