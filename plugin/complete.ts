#!/usr/bin/env node
import { commands } from './cli/commands.ts';
import { completeArguments } from './cli/complete-arguments.ts';

// kubectl reads one candidate a line, and then a directive: 4 keeps the shell from offering file names.
console.log([...completeArguments(process.argv.slice(2), commands), ':4'].join('\n'));
