// Saves the card, which the page holds as SVG, as a PNG at twice its size.

document.querySelector("#save-card")?.addEventListener("click", async () => {
  const card = new XMLSerializer().serializeToString(document.querySelector("#card").content.querySelector("svg"));
  const image = Object.assign(new Image(), { src: `data:image/svg+xml,${encodeURIComponent(card)}` });
  await image.decode();
  const canvas = Object.assign(document.createElement("canvas"), { width: 2 * image.width, height: 2 * image.height });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  canvas.toBlob((png) => Object.assign(document.createElement("a"), { href: URL.createObjectURL(png), download: "answer.png" }).click());
});
