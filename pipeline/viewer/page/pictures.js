// Searching by a picture that was dropped, pasted or chosen.

import { search } from "./navigation.js";
import { showError } from "./state.js";

const LONGEST_SIDE = 640; // pixels: more than the model looks at, and little enough for a history entry

export async function searchByPicture(file) {
  let bitmap;
  try {
    bitmap = await createImageBitmap(file);
  } catch {
    return showError(`${file.name} is not a picture that this browser can read. Try a JPEG or a PNG.`);
  }
  await search({ picture: { name: file.name, dataUrl: asJpeg(bitmap) }, query: "" });
}

function asJpeg(bitmap) {
  const scale = Math.min(1, LONGEST_SIDE / Math.max(bitmap.width, bitmap.height));
  const canvas = document.createElement("canvas");
  canvas.width = Math.ceil(bitmap.width * scale);
  canvas.height = Math.ceil(bitmap.height * scale);
  const context = canvas.getContext("2d");
  context.fillStyle = "white"; // under any transparent part
  context.fillRect(0, 0, canvas.width, canvas.height);
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL("image/jpeg", 0.92);
}
