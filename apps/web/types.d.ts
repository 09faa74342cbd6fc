// What the server sends and takes. /openapi.json describes each field.

export interface Choice {
  name: string;
  label: string;
}

export interface Catalog {
  model: string;
  models: string[];
  loras: string[];
  samplers: Choice[];
  schedules: Choice[];
  limits: { body_bytes: number; pixels: number; steps: number; count: number };
}

export interface Adapter {
  name: string;
  weight: number;
}

export interface Settings {
  prompt?: string;
  negative?: string;
  model?: string;
  loras?: Adapter[];
  width?: number;
  height?: number;
  steps?: number;
  cfg?: number;
  sampler?: string;
  schedule?: string;
  seed?: number;
  count?: number;
  image?: string;
  mask?: string;
  strength?: number;
  extend?: number[];
  mask_blur?: number;
  inpaint?: string;
}

export type Defaults = Required<
  Pick<Settings, "width" | "height" | "steps" | "cfg" | "sampler" | "schedule">
>;

export interface Hints {
  prompts: string[];
  lora: Record<string, number> | null;
  lokr: Record<string, number> | null;
}

export type State = "queued" | "running" | "done" | "failed" | "cancelled";

export interface Job {
  id: number | string;
  state: State;
  ahead: number;
  stage: "prompt" | "loading" | "encoding" | "sampling" | "decoding" | null;
  step: number;
  steps: number;
  fraction: number;
  seconds_left: number | null;
  preview: string | null;
  images: { url: string }[];
  notices: string[];
  error: string | null;
}

export interface Picture {
  /** When it was made, in milliseconds since 1970. */
  id: number;
  url: string;
  file_name: string;
  prompt: string;
  negative: string | null;
  /** Under A1111's keys: "Steps", "CFG scale", ... */
  settings: Record<string, string>;
  parameters: string;
}

export interface GalleryPage {
  images: Picture[];
  next: number | null;
  total: number;
}

export type Recipe = Record<string, string | number | undefined>;

export interface Plan {
  steps: number;
  parameters: number;
  peak_bytes: number;
  phase_peak_bytes: Record<string, number>;
  budget_bytes: number;
  disk_bytes: number;
  notices: string[];
}

export interface Turn {
  work: "planning" | "training";
  state: State;
  error: string | null;
  plan: Plan | null;
  progress: { stage: string; done: number; total: number; seconds_left?: number } | null;
}

export interface RunSummary {
  name: string;
  settings: Recipe;
  turn: Turn | null;
  started: boolean;
  step: number;
  adapter: string | null;
}

export interface RunImage {
  id: number;
  name: string;
  caption: string;
}

export interface Run extends RunSummary {
  images: RunImage[];
  samples: number[];
}

export interface LogRecord {
  step: number;
  loss: number | null;
  lr: number;
  validation_loss?: number;
  initial_validation_loss?: number;
}
