"""Detectors that others made: YuNet, YOLO exports, and DETR for whole bodies and vehicles."""
