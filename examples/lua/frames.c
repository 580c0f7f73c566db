/* A Lua 5.4 module of frames, to show how an interpreter embeds slowcall.
 *
 *     cc -shared -fPIC frames.c -o frames.so $(pkg-config --cflags lua5.4) $(pkg-config --cflags --libs slowcall)
 *     lua5.4 orders.lua
 */
#include <lauxlib.h>
#include <slowcall.h>
#include <stdio.h>

static int describe(void *text, char *out, size_t size) {
    return snprintf(out, size, "%s", (const char *)text);
}

/* frames.call(name, description, function, ...) runs the function as one frame, and passes on its results or error. */
static int call(lua_State *lua) {
    size_t len;
    const char *name = luaL_checklstring(lua, 1, &len);
    const char *description = luaL_checkstring(lua, 2);
    luaL_checkany(lua, 3);
    slowcall_enter_bytes(slowcall_global(), name, len);
    int failed = lua_pcall(lua, lua_gettop(lua) - 3, LUA_MULTRET, 0) != LUA_OK;
    slowcall_leave_with(slowcall_global(), failed, describe, (void *)description);
    return failed ? lua_error(lua) : lua_gettop(lua) - 2;
}

/* frames.report([format]) gives the report as a string. */
static int report(lua_State *lua) {
    char *text = slowcall_frames_report(slowcall_global(), luaL_optstring(lua, 1, "text"));
    if (!text) {
        return luaL_error(lua, "%s", slowcall_last_error());
    }
    lua_pushstring(lua, text);
    slowcall_free_text(text);
    return 1;
}

int luaopen_frames(lua_State *lua) {
    static const luaL_Reg functions[] = {{"call", call}, {"report", report}, {NULL, NULL}};
    luaL_newlib(lua, functions);
    return 1;
}
