// A form's state lives in the address's query, so that a link shows what its sender saw. The fragment is the sections'.

const controlsOf = (form) => [...form.querySelectorAll("[name]")].map((control) => [form.dataset.prefix + control.name, control]);
const firstValue = (control) => control.defaultValue ?? control.querySelector("[selected]").value;

function fillFromAddress(form) {
  const query = new URLSearchParams(location.search);
  for (const [key, control] of controlsOf(form).filter(([key]) => query.has(key))) {
    control.value = query.get(key);
    if (control.value !== query.get(key)) control.value = firstValue(control); // It is no number, or none of the choices.
    else control.closest("details")?.setAttribute("open", "");
  }
}

function keepInAddress(form) {
  const address = new URL(location);
  for (const [key, control] of controlsOf(form)) {
    if (control.value === firstValue(control)) address.searchParams.delete(key);
    else address.searchParams.set(key, control.value);
  }
  try {
    history.replaceState(history.state, "", address);
  } catch {
    // A page in a sandboxed frame has no address of its own, and works without.
  }
}
