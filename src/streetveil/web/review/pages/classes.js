// The server's table of object classes: the labelling guideline for each class name.

import { api } from "./api.js";

export const CLASSES = await api("classes");
export const CLASS_NAMES = Object.keys(CLASSES);
