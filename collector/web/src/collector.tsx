// SPDX-License-Identifier: MIT
import "../styles/base.css";
