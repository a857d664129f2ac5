// Django keeps only the last part of a file's name, so the paths go in a field of their own.
const form = document.querySelector("form[data-max-files]");
const inputs = [...(form?.querySelectorAll("input[type=file]") ?? [])];

for (const input of inputs) {
  input.disabled = false;
  input.addEventListener("change", () => {
    for (const other of inputs.filter((each) => each !== input)) {
      other.value = "";
      other.setCustomValidity("");
    }
    const files = [...input.files];
    form.elements.paths.value = files.map((file) => encodeURI(file.webkitRelativePath || file.name)).join(" ");
    const bytes = files.reduce((sum, file) => sum + file.size, 0);
    const tooMuch = files.length > Number(form.dataset.maxFiles) || bytes > Number(form.dataset.maxBytes);
    input.setCustomValidity(tooMuch ? "This is over the limits. Zip it, split it, or use darwin vault add." : "");
    input.reportValidity();
  });
}
